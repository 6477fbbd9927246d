#pragma once

#include <algorithm>
#include <boost/container/static_vector.hpp>
#include <rondo/support/counted.hpp>
#include <rondo/support/list.hpp>
#include <string>
#include <string_view>

namespace rondo::detail {

/// The bytes of writes that a transport has yet to take. Small writes lie side by side in shared blocks, so
/// that they cost no allocation each and go out as one part. `Write` derives from `Entry`.
template <class Write>
class WriteQueue {
  struct Block final : Counted {
    std::string bytes;  // never grows past its first capacity
  };

 public:
  struct Entry : Link {
    Ref<Block> block;
    std::string_view rest;
    std::size_t count = 1;  // of the writes that it stands for
    bool has_begun = false;
  };

  using Parts = boost::container::static_vector<std::string_view, 64>;

  bool empty() const noexcept { return writes_.empty(); }
  Write& front() const noexcept { return writes_.front(); }
  std::size_t size() const noexcept { return count_; }
  std::size_t bytes() const noexcept { return bytes_; }

  /// What waits behind the first write, with the upkeep of each.
  std::size_t backlog() const noexcept {
    constexpr std::size_t upkeep_per_write = 128;
    return empty() ? 0 : bytes_ - front().rest.size() + (count_ - 1) * upkeep_per_write;
  }

  template <class Matches>
  bool has_any(Matches matches) const noexcept {
    const Write* write = empty() ? nullptr : &front();
    while (write && !matches(*write)) write = writes_.after(*write);
    return write != nullptr;
  }

  /// Takes a count of `write`. It copies `bytes`, unless they are the end of an `owner`, which it may move.
  void push(Write& write, std::string_view bytes, std::string* owner) {
    if (owner && bytes.size() > largest_block) {
      write.block = Ref(new Block);
      write.block->bytes = std::move(*owner);
      write.rest = std::string_view(write.block->bytes).substr(write.block->bytes.size() - bytes.size());
    } else if (!bytes.empty()) {
      if (!last_ || last_->bytes.capacity() - last_->bytes.size() < bytes.size()) add_block(bytes.size());
      last_->bytes.append(bytes);
      write.block = last_;
      write.rest = std::string_view(last_->bytes).substr(last_->bytes.size() - bytes.size());
    }
    writes_.push_back(*Ref(&write).leak());
    bytes_ += bytes.size();
    ++count_;
  }

  /// Gives the bytes of the last write to the one before it, and removes it, if `is_forgotten` holds for both
  /// and
  /// they lie side by side. So a batch of writes that nobody awaits has two entries, whatever its length.
  template <class IsForgotten>
  RONDO_HOT Ref<Write> fold_last(IsForgotten is_forgotten) noexcept {
    if (empty() || &front() == &writes_.back()) return {};
    Write& last = writes_.back();
    Write& before = static_cast<Write&>(static_cast<Entry&>(*last.prev));
    const bool is_next = !last.rest.empty() && before.rest.data() + before.rest.size() == last.rest.data();
    if (!is_next || !is_forgotten(last) || !is_forgotten(before)) return {};
    before.rest = {before.rest.data(), before.rest.size() + last.rest.size()};
    before.count += last.count;
    last.unlink();
    return Ref<Write>::adopt(&last);
  }

  Ref<Write> remove(Write& write) noexcept {
    write.unlink();
    bytes_ -= std::exchange(write.rest, {}).size();
    write.block.reset();
    count_ -= write.count;
    if (count_ == 0) last_.reset();
    return Ref<Write>::adopt(&write);
  }

  /// The first bytes, up to a size that keeps the walk in proportion to what a send takes.
  Parts gather() const noexcept {
    constexpr std::size_t enough = std::size_t{256} * 1024;
    Parts parts;
    std::size_t size = 0;
    for (const Write* write = &front(); write && size < enough; write = writes_.after(*write)) {
      const std::string_view rest = write->rest;
      if (rest.empty()) break;
      if (!parts.empty() && parts.back().data() + parts.back().size() == rest.data()) {
        parts.back() = {parts.back().data(), parts.back().size() + rest.size()};
      } else if (parts.size() == parts.capacity()) {
        break;
      } else {
        parts.push_back(rest);
      }
      size += rest.size();
    }
    return parts;
  }

  /// Drops the first `size` bytes, and passes each write that has none left to `finish`.
  template <class Finish>
  void consume(std::size_t size, Finish finish) noexcept {
    while (!empty() && front().rest.size() <= size) {
      size -= front().rest.size();
      finish(remove(front()));
    }
    if (size == 0 || empty()) return;
    front().rest.remove_prefix(size);
    front().has_begun = true;
    bytes_ -= size;
  }

 private:
  static constexpr std::size_t smallest_block = 960;
  static constexpr std::size_t largest_block = std::size_t{16} * 1024;

  void add_block(std::size_t size) {
    Ref<Block> block(new Block);
    block->bytes.reserve(std::max(size, std::clamp(2 * bytes_, smallest_block, largest_block)));
    last_ = std::move(block);
  }

  List<Write> writes_;
  Ref<Block> last_;
  std::size_t bytes_ = 0;
  std::size_t count_ = 0;
};

}  // namespace rondo::detail
