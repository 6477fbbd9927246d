// Interprets ordering programs through rondo's public interface only.
#include "interpreter.hpp"

#include <boost/json/value.hpp>
#include <deque>
#include <map>
#include <rondo/browser.hpp>

namespace ordering {
namespace {

using Node = boost::json::array;
using Block = boost::json::array;
using Value = boost::json::value;
using IntPromise = rondo::Promise<int>;
using Generator = rondo::AsyncGenerator<int>;

std::string_view op_of(const Node& node) { return node.at(0).as_string(); }
int int_at(const Node& node, std::size_t index) { return static_cast<int>(node.at(index).as_int64()); }
const Block& block_at(const Node& node, std::size_t index) { return node.at(index).as_array(); }
const Block* optional_block(const Node& node, std::size_t index) {
  return index < node.size() ? node[index].if_array() : nullptr;
}
rondo::Delay delay_at(const Node& node, std::size_t index) {
  return std::chrono::milliseconds(int_at(node, index));
}
int int_of(const Value& value, int v) { return value.is_string() ? v : static_cast<int>(value.as_int64()); }
int reason_of(const std::exception_ptr& error) { return *rondo::Settled<>(error).error_as<int>(); }

/// The operand of the block's closing `return`, if it has one.
const Value* returned_by(const Block& block) {
  if (block.empty() || op_of(block.back().as_array()) != "return") return nullptr;
  return &block.back().as_array().at(1);
}

template <class Range, class ToInt>
int fold(const Range& items, ToInt to_int) {
  int hash = 7;
  for (const auto& item : items) hash = (hash * 31 + to_int(item)) % 997;
  return hash;
}

class Interpreter {
 public:
  explicit Interpreter(bool uses_tasks) : uses_tasks_(uses_tasks) {}

  std::vector<std::string> run(const Block& program, rondo::Profile profile, const Prepare& prepare) {
    rondo::EventLoop loop({.profile = profile, .clock = rondo::ClockMode::simulated});
    if (prepare) prepare(loop);
    loop.run([&] {
      rondo::on_unhandled_rejection([](const std::exception_ptr&) {});
      call(program, 0);
    });
    return trace_;  // before teardown, which runs the clean-up of unfinished generators
  }

 private:
  struct Resolvers {
    rondo::Resolve<int> resolve;
    rondo::Reject reject;
  };

  struct Observed {
    template <class F>
    explicit Observed(F callback) : observer(std::move(callback)) {
      observer.observe(node);
    }
    rondo::Observable<int> node;
    rondo::MutationObserver observer;
  };

  void call(const Block& block, int v) {
    for (const Value& node : block) execute(node.as_array(), v);
  }

  auto callback(const Block& block) {
    return [this, &block] { call(block, 0); };
  }

  /// Passes `use` the block as a handler, whose result type depends on how the block ends.
  template <class Use>
  IntPromise with_handler(const Block& block, Use use) {
    const Value* const result = returned_by(block);
    if (result && result->is_array()) {
      return use([this, &block, result](int v) {
        call(block, v);
        return promise(result->as_array(), v);
      });
    }
    return use([this, &block, result](int v) {
      call(block, v);
      return result ? int_of(*result, v) : 0;
    });
  }

  void execute(const Node& node, int v) {
    const std::string_view op = op_of(node);
    if (op == "log") return log(node, "");
    if (op == "logv") return log(node, "=" + std::to_string(v));
    if (op == "ticks") return ticks(node);
    if (op == "busy") return rondo::advance_clock(delay_at(node, 1));
    if (op == "return") return;  // whoever runs the block evaluates it
    if (op == "throw") throw int_of(node.at(1), v);
    if (op == "let") return store(promises_, node, promise(block_at(node, 2), v));
    if (op == "deferred") return defer(node);
    if (op == "resolve") return resolve(node, v);
    if (op == "reject") return resolvers_.at(int_at(node, 1)).reject(int_of(node.at(2), v));
    if (op == "generator") {
      return store(generators_, node,
                   &all_generators_.emplace_back(generate(block_at(node, 2), optional_block(node, 3))));
    }
    if (!schedule(op, node) && !use_handle(op, node) && !listen(op, node)) promise(node, v);
  }

  template <class Table, class Item>
  static void store(Table& table, const Node& node, Item item) {
    table[int_at(node, 1)] = std::move(item);
  }

  void log(const Node& node, const std::string& suffix) {
    trace_.push_back(node.at(1).as_string().c_str() + suffix);
  }

  void ticks(const Node& node) {
    auto chain = rondo::Promise<>::resolve();
    for (int tick = 1; tick <= int_at(node, 2); ++tick) {
      chain = chain.then([this, &node, tick] { log(node, "." + std::to_string(tick)); });
    }
  }

  void defer(const Node& node) {
    auto [pending, resolve, reject] = IntPromise::with_resolvers();
    store(promises_, node, pending);
    store(resolvers_, node, Resolvers{resolve, reject});
  }

  void resolve(const Node& node, int v) {
    const auto resolver = resolvers_.at(int_at(node, 1)).resolve;
    node.at(2).is_array() ? resolver(promise(block_at(node, 2), v)) : resolver(int_of(node.at(2), v));
  }

  bool schedule(std::string_view op, const Node& node) {
    if (op == "microtask") {
      rondo::queue_microtask(callback(block_at(node, 1)));
    } else if (op == "nextTick") {
      rondo::next_tick(callback(block_at(node, 1)));
    } else if (op == "timeout") {
      store(timers_, node, rondo::set_timeout(callback(block_at(node, 3)), delay_at(node, 2)));
    } else if (op == "interval") {
      start_interval(node);
    } else if (op == "immediate") {
      store(timers_, node, rondo::set_immediate(callback(block_at(node, 2))));
    } else if (op == "frame") {
      store(timers_, node, rondo::request_animation_frame(callback(block_at(node, 2))));
    } else if (op == "message") {
      channel_.port2.on_message([this](const Block* block) { call(*block, 0); });
      channel_.port1.post_message(&block_at(node, 1));
    } else {
      return false;
    }
    return true;
  }

  void start_interval(const Node& node) {
    rondo::Timer& self = intervals_.emplace_back();
    const auto run_once = [this, &node, &self, runs = 0]() mutable {
      call(block_at(node, 4), ++runs);
      if (runs == int_at(node, 3)) rondo::clear_interval(self);
    };
    store(timers_, node, self = rondo::set_interval(run_once, delay_at(node, 2)));
  }

  bool use_handle(std::string_view op, const Node& node) {
    const bool clears = op.starts_with("clear");
    if (!clears && op != "cancelFrame" && op != "refresh" && op != "unref" && op != "ref") return false;
    const rondo::Timer timer = timers_[int_at(node, 1)];
    if (!timer) return true;
    if (clears) rondo::clear_timeout(timer);
    if (op == "cancelFrame") rondo::cancel_animation_frame(timer);
    if (op == "refresh" && ++refreshes_[int_at(node, 1)] <= 2) timer.refresh();
    if (op == "unref") timer.unref();
    if (op == "ref") timer.ref();
    return true;
  }

  bool listen(std::string_view op, const Node& node) {
    const auto on_rejection = [this, &node](const std::exception_ptr& error) {
      call(block_at(node, 1), reason_of(error));
    };
    const auto on_records = [this, &node](const rondo::MutationRecords& records) {
      call(block_at(node, 2), static_cast<int>(records.size()));
    };
    if (op == "onUnhandled") {
      rondo::on_unhandled_rejection(on_rejection);
    } else if (op == "onHandled") {
      rondo::on_rejection_handled(on_rejection);
    } else if (op == "observe") {
      store(observed_, node, &all_observed_.emplace_back(on_records));
    } else if (op == "mutate") {
      observed_.at(int_at(node, 1))->node.update([](int& value) { ++value; });
    } else {
      return false;
    }
    return true;
  }

  IntPromise promise(const Node& node, int v) {
    const std::string_view op = op_of(node);
    if (op == "get") return promises_.at(int_at(node, 1));
    if (op == "new") return construct(node);
    if (op == "resolved" && node.at(1).is_array()) return IntPromise::resolve(promise(block_at(node, 1), v));
    if (op == "resolved") return IntPromise::resolve(int_of(node.at(1), v));
    if (op == "rejected") return IntPromise::reject(int_of(node.at(1), v));
    if (op == "then" || op == "catch" || op == "finally") return link(op, promise(block_at(node, 1), v), node);
    if (op == "async" && uses_tasks_) return call_async<rondo::Task<int>>(block_at(node, 1)).share();
    if (op == "async") return call_async<IntPromise>(block_at(node, 1));
    if (op == "next" || op == "stop") {
      Generator& generator = *generators_.at(int_at(node, 1));
      auto request = op == "next" ? generator.next() : generator.return_();
      return request.share().then([](std::optional<int> item) { return item.value_or(0); });
    }
    return combine(op, node, v);
  }

  IntPromise construct(const Node& node) {
    return IntPromise([this, &node](auto resolve, auto reject) {
      store(resolvers_, node, Resolvers{resolve, reject});
      call(block_at(node, 2), 0);
    });
  }

  IntPromise link(std::string_view op, const IntPromise& source, const Node& node) {
    return with_handler(block_at(node, 2), [&](auto handler) -> IntPromise {
      if (op == "catch") return source.catch_(handler);
      if (op == "finally") return source.finally([handler] { return handler(0); });
      const Block* const on_error = optional_block(node, 3);
      if (!on_error) return source.then(handler);
      return with_handler(
          *on_error, [&](auto error_handler) -> IntPromise { return source.then(handler, error_handler); });
    });
  }

  IntPromise combine(std::string_view op, const Node& node, int v) {
    std::vector<IntPromise> inputs;
    for (std::size_t i = 1; i < node.size(); ++i) inputs.push_back(promise(block_at(node, i), v));
    if (op == "race") return rondo::race(inputs);
    if (op == "all")
      return rondo::all(inputs).then(
          [](const std::vector<int>& values) { return fold(values, std::identity()); });
    if (op == "allSettled") {
      return rondo::all_settled(inputs).then([](const std::vector<rondo::Settled<int>>& outcomes) {
        return fold(outcomes,
                    [](const auto& each) { return each ? each.value() : reason_of(each.error()) + 5000; });
      });
    }
    if (op != "any") throw std::invalid_argument("unknown op " + std::string(op));
    return rondo::any(inputs).catch_(
        [](const rondo::AggregateError& all) -> int { throw fold(all.errors(), reason_of); });
  }

  /// Runs `["await", X, onError?]` inline, since a call of another coroutine would cost ticks.
  /// Afterwards `recovery` is the `onError` block if that ran.
#define ORDERING_AWAIT(node, v, recovery)           \
  try {                                             \
    if ((node).at(1).is_array()) {                  \
      (v) = co_await promise(block_at(node, 1), v); \
    } else {                                        \
      co_await rondo::next_microtask();             \
      (v) = int_of((node).at(1), v);                \
    }                                               \
  } catch (int reason) {                            \
    (recovery) = optional_block(node, 2);           \
    if (!(recovery)) throw;                         \
    call(*(recovery), (v) = reason);                \
  }

  template <class Result>
  Result call_async(const Block& block) {
    int v = 0;
    const Value* result = returned_by(block);
    for (const Value& statement : block) {
      const Node& node = statement.as_array();
      const Block* recovery = nullptr;
      if (op_of(node) == "await") {
        ORDERING_AWAIT(node, v, recovery)
      } else if (op_of(node) == "forAwait") {
        try {
          co_await iterate(node, v);
        } catch (int reason) {
          recovery = optional_block(node, 4);
          if (!recovery) throw;
          call(*recovery, v = reason);
        }
      } else {
        execute(node, v);
      }
      if (recovery && returned_by(*recovery)) {
        result = returned_by(*recovery);
        break;
      }
    }
    if (result && result->is_array()) co_return promise(result->as_array(), v);
    co_return result ? int_of(*result, v) : 0;
  }

  rondo::Task<> iterate(const Node& loop, int& v) {
    return rondo::for_await(*generators_.at(int_at(loop, 1)), [this, &loop, &v, rounds = 0](int item) mutable {
      v = item;
      return run_loop_body(block_at(loop, 3), v, ++rounds != int_at(loop, 2));
    });
  }

  rondo::Task<bool> run_loop_body(const Block& block, int& v, bool goes_on) {
    for (const Value& statement : block) {
      const Node& node = statement.as_array();
      const Block* recovery = nullptr;
      if (op_of(node) == "await") {
        ORDERING_AWAIT(node, v, recovery)
      } else {
        execute(node, v);
      }
    }
    co_return goes_on;
  }

  Generator generate(const Block& block, const Block* cleanup) {
    int v = 0;
    const auto clean_up = [this, &v](const Block* statements) { call(*statements, v); };
    const std::unique_ptr<const Block, decltype(clean_up)> finally(cleanup, clean_up);
    for (const Value& statement : block) {
      const Node& node = statement.as_array();
      const Block* recovery = nullptr;
      if (op_of(node) == "await") {
        ORDERING_AWAIT(node, v, recovery)
      } else if (op_of(node) != "yield") {
        execute(node, v);
      } else if (node.at(1).is_array()) {
        co_yield promise(block_at(node, 1), v);
      } else {
        co_yield int_of(node.at(1), v);
      }
    }
  }
#undef ORDERING_AWAIT

  bool uses_tasks_;
  std::vector<std::string> trace_;
  std::map<int, IntPromise> promises_;
  std::map<int, Resolvers> resolvers_;
  std::map<int, rondo::Timer> timers_;
  std::map<int, int> refreshes_;
  std::map<int, Generator*> generators_;
  std::map<int, Observed*> observed_;
  // A slot can be overwritten while what it held is still in use.
  std::deque<rondo::Timer> intervals_;
  std::deque<Generator> all_generators_;
  std::deque<Observed> all_observed_;
  rondo::MessageChannel<const Block*> channel_;
};

rondo::Profile profile_named(std::string_view name) {
  if (name == "node") return rondo::Profile::node;
  if (name == "node10") return rondo::Profile::node10;
  if (name == "browser") return rondo::Profile::browser;
  throw std::invalid_argument("unknown profile " + std::string(name));
}

}  // namespace

std::vector<std::string> run_program(const Block& program, std::string_view profile, bool uses_tasks,
                                     const Prepare& prepare) {
  return Interpreter(uses_tasks).run(program, profile_named(profile), prepare);
}

}  // namespace ordering
