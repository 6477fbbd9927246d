#pragma once

#include <boost/asio/async_result.hpp>
#include <boost/asio/error.hpp>
#include <boost/system/system_error.hpp>
#include <rondo/interop/co_spawn_guard.hpp>
#include <rondo/interop/completion.hpp>
#include <rondo/promise/conservation.hpp>
#include <rondo/support/pack.hpp>
#include <system_error>

namespace rondo {

/// The type of `use_task`.
struct UseTask {};

/// The completion token that makes an Asio operation a Task of the current loop.
///
/// A leading `error_code` or `exception_ptr` becomes the Task's error, and the other results its value: none
/// as `void`, several as a tuple. Aborting the Task emits a terminal cancellation, and any error then counts as
/// the abort. The I/O object must exist, unmoved, for as long as the Task can be aborted; close it rather than
/// destroy it.
inline constexpr UseTask use_task;

namespace detail {

inline std::exception_ptr error_of(const boost::system::error_code& code) {
  return std::make_exception_ptr(boost::system::system_error(code));
}
inline std::exception_ptr error_of(const std::error_code& code) {
  return std::make_exception_ptr(std::system_error(code));
}
inline std::exception_ptr error_of(const std::exception_ptr& error) { return error; }

/// False if nothing is running the other side of the operation, as far as its initiation knows.
template <class Initiation>
bool ends_soon_after_cancelling(const Initiation& initiation) noexcept {
  if constexpr (requires { initiation.is_being_run(); }) return initiation.is_being_run();
  return true;
}

template <class E>
concept ErrorArgument = std::same_as<E, boost::system::error_code> || std::same_as<E, std::error_code> ||
                        std::same_as<E, std::exception_ptr>;

/// How the arguments of a completion signature settle a Task.
template <class... Values>
struct Results {
  using Value = Pack<Values...>;

  static void settle(Realm& realm, State<Value>& state, Values&&... values) noexcept {
    resolve_with_result(realm, state, [&] { return Stored<Value>(std::move(values)...); });
  }
};

template <ErrorArgument Error, class... Values>
struct Results<Error, Values...> {
  using Value = Pack<Values...>;

  static void settle(Realm& realm, State<Value>& state, Error&& error, Values&&... values) noexcept {
    if (!error) return resolve_with_result(realm, state, [&] { return Stored<Value>(std::move(values)...); });
    if (state.flags.aborted)
      return realm.pass_failure(state, nullptr);  // each library has its own code for that
    try {
      realm.reject(state, error_of(error));
    } catch (...) {
      realm.reject_with_caught(state);
    }
  }
};

template <class... Args>
class TaskHandler {
 public:
  using Value = typename Results<Args...>::Value;
  using executor_type = LoopExecutor;
  using cancellation_slot_type = boost::asio::cancellation_slot;

  TaskHandler(Completion<Value> completion, cancellation_slot_type slot) noexcept
      : completion_(std::move(completion)), slot_(slot) {}

  // With the loop's executor here, sockets that were made on the plain io_context work too.
  executor_type get_executor() const noexcept { return completion_.executor(); }
  cancellation_slot_type get_cancellation_slot() const noexcept { return slot_; }

  void operator()(Args... args) {
    std::move(completion_).finish([... args = std::move(args)](Realm& realm, State<Value>& state) mutable {
      Results<Args...>::settle(realm, state, std::move(args)...);
    });
  }

 private:
  Completion<Value> completion_;
  cancellation_slot_type slot_;
};

}  // namespace detail
}  // namespace rondo

template <class R, class... Args>
class boost::asio::async_result<rondo::UseTask, R(Args...)> {
  using Handler = rondo::detail::TaskHandler<std::decay_t<Args>...>;
  using Value = typename Handler::Value;

 public:
  using return_type = rondo::Task<Value>;

  template <class Initiation, class... InitArgs>
  static return_type initiate(Initiation&& initiation, rondo::UseTask /*token*/, InitArgs&&... args) {
    namespace detail = rondo::detail;
    auto start = [initiation = std::forward<Initiation>(initiation),
                  ... args = std::forward<InitArgs>(args)]() mutable {
      return detail::start_operation<Value>("use_task", [&](detail::Completion<Value> completion) {
        if (detail::ends_soon_after_cancelling(initiation)) completion.have_teardown_wait();
        const auto slot = detail::slot_for(initiation, completion.slot());
        std::move(initiation)(Handler(std::move(completion), slot), std::move(args)...);
      });
    };
    auto& realm = detail::current<detail::Realm>("use_task");
    return detail::must_hold(realm) ? detail::hold(realm, std::move(start), {.borrows = true}) : start();
  }
};
