#pragma once

#include <algorithm>
#include <rondo/promise/realm.hpp>
#include <string>
#include <vector>

namespace rondo::detail {

/// The suspended coroutines of a loop as text: a line each, indented under the coroutine that waits for it.
class TaskTree {
 public:
  explicit TaskTree(const Realm& realm) {
    realm.for_each_waiter([&](Waiter& waiter) {
      if (!waiter.product()) return;
      waits_.push_back({waiter.product(), &waiter, false});
      awaited_.push_back(waiter.source);
    });
    std::stable_sort(waits_.begin(), waits_.end(), by_product);
    std::sort(awaited_.begin(), awaited_.end(), std::less<>());
  }

  /// Empty if no coroutine is suspended. Lines past `most_lines` are only counted.
  std::string describe(std::size_t most_lines) && {
    most_lines_ = most_lines;
    std::vector<const Wait*> oldest_first;
    for (const Wait& wait : waits_) oldest_first.push_back(&wait);
    std::stable_sort(oldest_first.begin(), oldest_first.end(), [](const Wait* a, const Wait* b) {
      return a->waiter->teardown_rank() < b->waiter->teardown_rank();
    });
    for (const Wait* wait : oldest_first) {
      if (!std::binary_search(awaited_.begin(), awaited_.end(), wait->product, std::less<>()))
        walk(wait->product);
    }
    for (const Wait* wait : oldest_first) walk(wait->product);  // those that wait for each other in a ring
    if (lines_ > most_lines) text_ += "... and " + std::to_string(lines_ - most_lines) + " more\n";
    return std::move(text_);
  }

 private:
  struct Wait {
    const StateBase* product;
    const Waiter* waiter;
    bool is_visited;
  };

  static bool by_product(const Wait& a, const Wait& b) noexcept { return std::less<>()(a.product, b.product); }

  void walk(const StateBase* root) {
    std::vector<std::pair<const StateBase*, std::size_t>> stack{{root, 0}};
    while (!stack.empty()) {
      const auto [state, depth] = stack.back();
      stack.pop_back();
      auto wait = std::lower_bound(waits_.begin(), waits_.end(), Wait{state, nullptr, false}, by_product);
      for (; wait != waits_.end() && wait->product == state && !wait->is_visited; ++wait) {
        wait->is_visited = true;
        const bool is_coroutine = wait->waiter->suspension_point() != nullptr;
        if (is_coroutine) add_line(*wait, depth);
        stack.emplace_back(wait->waiter->source, is_coroutine ? depth + 1 : depth);
      }
    }
  }

  void add_line(const Wait& wait, std::size_t depth) {
    constexpr std::size_t deepest_indent = 32;
    if (++lines_ > most_lines_) return;
    text_.append(2 * std::min(depth, deepest_indent), ' ');
    text_ += wait.product->flags.is_task ? "task" : "promise coroutine";
    if (wait.product->flags.aborted) text_ += " (aborted)";
    text_ += wait.waiter->is_linked() ? " waits at " : " is about to resume at ";
    text_ += to_text(*wait.waiter->suspension_point());
    if (wait.waiter->is_linked() && !wait.waiter->source) text_ += " for a promise that nothing can settle";
    text_ += '\n';
  }

  std::vector<Wait> waits_;
  std::vector<const StateBase*> awaited_;
  std::string text_;
  std::size_t lines_ = 0;
  std::size_t most_lines_ = 0;
};

}  // namespace rondo::detail
