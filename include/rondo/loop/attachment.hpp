#pragma once

#include <boost/asio/strand.hpp>
#include <rondo/loop/loop_core.hpp>
#include <rondo/support/weak_list.hpp>

namespace rondo {

/// What a loop can attach to: the executor of an `io_context`, a strand of one, or an `any_io_executor` that
/// holds either.
template <class E>
concept HostExecutor = std::is_convertible_v<E, boost::asio::any_io_executor>;

namespace detail {

/// Tells the loops that are attached to an `io_context` when it is being destroyed.
/// A template only so that programs which attach no loop do not compile it.
template <class Core = LoopCore>
class AttachedLoops final : public boost::asio::execution_context::service {
 public:
  using key_type = AttachedLoops;

  explicit AttachedLoops(boost::asio::execution_context& io) : service(io) {}

  void add(const std::shared_ptr<Core>& core) {
    const std::lock_guard lock(mutex_);
    add_and_prune<Core>(cores_, core);
  }

 private:
  void shutdown() override {
    for (std::size_t i = 0; i < cores_.size(); ++i) {  // NOLINT(*-loop-convert): a destructor may add one
      if (const auto core = cores_[i].lock()) core->on_host_shutdown();
    }
  }

  std::mutex mutex_;
  std::vector<std::weak_ptr<Core>> cores_;
};

/// The `io_context` beneath `executor`, or null.
template <class E>
boost::asio::io_context* io_context_of(const E& executor) {
  namespace asio = boost::asio;
  if constexpr (std::same_as<decltype(asio::query(executor, asio::execution::context)), asio::io_context&>) {
    return &asio::query(executor, asio::execution::context);
  } else if constexpr (requires { executor.get_inner_executor(); }) {
    return io_context_of(executor.get_inner_executor());
  } else if constexpr (std::same_as<E, asio::any_io_executor>) {
    using Plain = asio::io_context::executor_type;
    const asio::any_io_executor bare =
        executor ? asio::prefer(executor, asio::execution::outstanding_work.untracked) : executor;
    const auto look_into = [&]<class Target>(std::type_identity<Target>) {
      return bare.target_type() == typeid(Target) ? io_context_of(*bare.target<Target>()) : nullptr;
    };
    if (auto* io = look_into(std::type_identity<Plain>())) return io;
    if (auto* io = look_into(std::type_identity<asio::strand<Plain>>())) return io;
    return look_into(std::type_identity<asio::strand<E>>());
  } else {
    return nullptr;
  }
}

template <HostExecutor E>
LoopCore::Pointer attach(const E& executor, LoopOptions options) {
  boost::asio::io_context* const io = io_context_of(executor);
  if (!io) misuse("a loop attaches only to an io_context's executor or to a strand of one");
  std::shared_ptr<const Strand> strand;
  if constexpr (!std::same_as<E, boost::asio::io_context::executor_type>) {
    namespace execution = boost::asio::execution;
    const boost::asio::any_io_executor bare =
        boost::asio::prefer(executor, execution::outstanding_work.untracked);
    strand = std::make_shared<Strand>(Strand{bare, boost::asio::require(bare, execution::blocking.never)});
  }
  auto core = LoopCore::create(options, io, std::move(strand));
  boost::asio::execution_context& context = *io;  // the overload for io_context wants a service with an id
  boost::asio::use_service<AttachedLoops<std::conditional_t<sizeof(E) != 0, LoopCore, void>>>(context).add(
      core);
  return core;
}

}  // namespace detail
}  // namespace rondo
