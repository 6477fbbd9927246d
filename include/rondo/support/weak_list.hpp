#pragma once

#include <memory>
#include <vector>

namespace rondo::detail {

/// Appends `item`. Expired items go whenever the list is full, so its size follows that of the live ones.
template <class T>
void add_and_prune(std::vector<std::weak_ptr<T>>& list, std::weak_ptr<T> item) {
  if (list.size() == list.capacity()) {
    std::erase_if(list, [](const auto& each) { return each.expired(); });
    list.reserve(2 * list.size());
  }
  list.push_back(std::move(item));
}

}  // namespace rondo::detail
