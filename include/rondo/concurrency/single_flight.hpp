#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <rondo/concurrency/wait_list.hpp>
#include <rondo/promise/conservation.hpp>
#include <unordered_map>

namespace rondo {

/// Shares one call of `load(key)` among all who ask for that key while it runs. It keeps no results.
///
/// Keys need `<`, or else `std::hash` and `==`. Destroying it lets go of the loads, and fails their callers
/// with `ClosedError`. Thread safety: one loop only.
template <std::copy_constructible K, TaskValue V>
  requires std::is_void_v<V> || std::copy_constructible<V>
class SingleFlight {
 public:
  /// `load` takes a key, and gives a Task or Promise of `V`. It may be a capturing coroutine lambda.
  template <Callback<K> Load>
    requires Thenable<std::invoke_result_t<std::decay_t<Load>&, K>>
  explicit SingleFlight(Load&& load) {
    const auto kept = std::make_shared<std::decay_t<Load>>(std::forward<Load>(load));
    shared_->load = [kept](const K& key) {
      return await(rondo::spawn([kept](K&& own) { return std::invoke(*kept, std::move(own)); }, key));
    };
  }
  SingleFlight(const SingleFlight&) = delete;
  SingleFlight& operator=(const SingleFlight&) = delete;
  ~SingleFlight() {
    held_.flush();
    while (!shared_->flights.empty()) {
      const std::shared_ptr<Flight> flight = shared_->flights.begin()->second;
      flight->callers.reset();
      flight->abandon();
    }
  }

  /// Gives a copy of the load's value, or its error. Aborting it withdraws only this caller; when the last has
  /// gone, the load is let go.
  Task<V> run(K key) {
    return held_.unless_aborted([shared = shared_, key = std::move(key)] { return join(shared, key); });
  }

  /// The number of loads that are running.
  std::size_t size() const noexcept { return shared_->flights.size(); }

 private:
  struct Flight;
  using Flights = std::conditional_t<requires(const K& key) {
    key < key;
  }, std::map<K, std::shared_ptr<Flight>>, std::unordered_map<K, std::shared_ptr<Flight>>>;

  struct Shared {
    std::function<Task<V>(const K&)> load;
    Flights flights;
  };

  struct Flight {
    Flight(std::shared_ptr<Shared> of, K wanted) : owner(std::move(of)), key(std::move(wanted)) {}

    void land() noexcept {
      if (const auto listed = std::exchange(owner, nullptr)) listed->flights.erase(key);
    }

    void abandon() {
      land();
      const Task<> unwanted = std::move(loading);
      if (unwanted.valid()) unwanted.abort();
    }

    std::shared_ptr<Shared> owner;  // while it is listed
    K key;
    std::optional<WaitList<V>> callers{std::in_place};  // while the `SingleFlight` exists
    Task<> loading;
  };

  // An aborted wait has left the line by the time that its coroutine unwinds.
  struct Caller {
    ~Caller() {
      if (flight.owner && flight.callers->empty()) flight.abandon();
    }

    Flight& flight;
  };

  template <class H>
  static Task<V> await(H handle) {
    co_return co_await handle;
  }

  static Task<V> join(std::shared_ptr<Shared> shared, K key) {
    const auto found = shared->flights.find(key);
    const bool is_first = found == shared->flights.end();
    const auto flight = is_first ? std::make_shared<Flight>(shared, key) : found->second;
    if (is_first) shared->flights.emplace(key, flight);
    const Caller caller{*flight};
    Task<V> result = flight->callers->wait();
    if (is_first) {
      flight->loading = fly(flight);
      shield(flight->loading.settled());  // so that a shutdown reaches it only through its callers
    }
    co_return co_await result;
  }

  static Task<> fly(std::shared_ptr<Flight> flight) {
    try {
      Task<V> loading = flight->owner->load(flight->key);
      if constexpr (std::is_void_v<V>) {
        co_await loading;
        flight->land();
        if (flight->callers) flight->callers->wake_all();
      } else {
        const V value = co_await loading;
        flight->land();
        if (flight->callers) flight->callers->wake_all(value);
      }
    } catch (...) {
      flight->land();
      if (flight->callers) flight->callers->fail_all(std::current_exception());
    }
  }

  std::shared_ptr<Shared> shared_ = std::make_shared<Shared>();
  HeldCalls held_;
};

}  // namespace rondo
