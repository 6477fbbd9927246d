#pragma once

#include <boost/asio/cancellation_signal.hpp>
#include <boost/version.hpp>
#include <memory>

// Older versions of co_spawn pass a cancellation to the coroutine's executor as a raw pointer into the slot,
// which may be gone by then. So there, the slot is that of a shared signal, which is emitted on that executor.

#if BOOST_VERSION < 109100
namespace boost::asio::detail {
template <class Executor>
class initiate_co_spawn;
}  // namespace boost::asio::detail
#endif

namespace rondo::detail {

/// The slot to give the operation that `Initiation` starts, if its cancellations arrive at `slot`.
template <class Initiation>
boost::asio::cancellation_slot slot_for(const Initiation& /*initiation*/, boost::asio::cancellation_slot slot) {
  return slot;
}

#if BOOST_VERSION < 109100
template <class Executor>
boost::asio::cancellation_slot slot_for(const boost::asio::detail::initiate_co_spawn<Executor>& initiation,
                                        boost::asio::cancellation_slot slot) {
  const auto signal = std::make_shared<boost::asio::cancellation_signal>();
  slot.assign([signal, executor = initiation.get_executor()](boost::asio::cancellation_type type) {
    executor.execute([signal, type] { signal->emit(type); });
  });
  return signal->slot();
}
#endif

}  // namespace rondo::detail
