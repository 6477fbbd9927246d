#pragma once

#include <algorithm>
#include <rondo/promise/realm.hpp>
#include <string>
#include <vector>

namespace rondo::detail {

/// The suspended coroutines of a loop as text: a line each, indented under the coroutine that waits for it.
/// Siblings come oldest first.
class TaskTree {
 public:
  explicit TaskTree(const Realm& realm) {
    realm.for_each_waiter([&](Waiter& waiter) {
      if (!waiter.product()) return;
      waits_.push_back({waiter.awaited_as(), &waiter, false});
      awaited_.push_back(waiter.source);
    });
    std::sort(waits_.begin(), waits_.end(), by_product);
    std::sort(awaited_.begin(), awaited_.end(), std::less<>());
  }

  /// Empty if no coroutine is suspended. Lines past `most_lines` are only counted.
  std::string describe(std::size_t most_lines) && {
    most_lines_ = most_lines;
    States roots;
    for (const Wait& wait : waits_) {
      if (!std::binary_search(awaited_.begin(), awaited_.end(), wait.product, std::less<>()))
        roots.push_back(wait.product);
    }
    walk(std::move(roots));
    Coroutines in_rings;  // what is left waits in a ring, or is awaited from one
    for (const Wait& wait : waits_) {
      if (!wait.is_visited && wait.waiter->suspension_point()) in_rings.push_back(&wait);
    }
    std::sort(in_rings.begin(), in_rings.end(), is_older);
    for (const Wait* wait : in_rings) walk({wait->product});
    if (lines_ > most_lines) text_ += "... and " + std::to_string(lines_ - most_lines) + " more\n";
    return std::move(text_);
  }

 private:
  struct Wait {
    const StateBase* product;
    const Waiter* waiter;
    bool is_visited;
  };

  using States = std::vector<const StateBase*>;
  using Coroutines = std::vector<const Wait*>;

  static bool by_product(const Wait& a, const Wait& b) noexcept { return std::less<>()(a.product, b.product); }

  static bool is_older(const Wait* a, const Wait* b) noexcept {
    return a->waiter->teardown_rank() < b->waiter->teardown_rank();
  }

  static bool is_younger(const Wait* a, const Wait* b) noexcept { return is_older(b, a); }

  /// The coroutines, not yet listed, that are to settle `states`, directly or through chains and combinators.
  Coroutines coroutines_behind(States states) {
    Coroutines found;
    while (!states.empty()) {
      const StateBase* const state = states.back();
      states.pop_back();
      auto wait = std::lower_bound(waits_.begin(), waits_.end(), Wait{state, nullptr, false}, by_product);
      for (; wait != waits_.end() && wait->product == state && !wait->is_visited; ++wait) {
        wait->is_visited = true;
        if (wait->waiter->suspension_point()) {
          found.push_back(&*wait);
        } else {
          states.push_back(wait->waiter->source);
        }
      }
    }
    std::sort(found.begin(), found.end(), is_younger);
    return found;
  }

  // Each level holds its coroutines oldest last, since they are taken from the back.
  void walk(States roots) {
    std::vector<Coroutines> levels{coroutines_behind(std::move(roots))};
    while (!levels.empty()) {
      if (levels.back().empty()) {
        levels.pop_back();
        continue;
      }
      const Wait& wait = *levels.back().back();
      levels.back().pop_back();
      add_line(wait, levels.size() - 1);
      levels.push_back(coroutines_behind({wait.waiter->source}));
    }
  }

  void add_line(const Wait& wait, std::size_t depth) {
    constexpr std::size_t deepest_indent = 32;
    if (++lines_ > most_lines_) return;
    text_.append(2 * std::min(depth, deepest_indent), ' ');
    text_ += wait.product->flags.is_task ? "task" : "promise coroutine";
    if (wait.product->flags.aborted) text_ += " (aborted)";
    text_ += wait.waiter->is_parked() ? " waits at " : " is about to resume at ";
    text_ += to_text(*wait.waiter->suspension_point());
    if (wait.waiter->is_parked() && !wait.waiter->source) text_ += " for a promise that nothing can settle";
    text_ += '\n';
  }

  std::vector<Wait> waits_;
  std::vector<const StateBase*> awaited_;
  std::string text_;
  std::size_t lines_ = 0;
  std::size_t most_lines_ = 0;
};

}  // namespace rondo::detail
