#pragma once

#include <array>
#include <bit>
#include <cstddef>
#include <rondo/jobs/job.hpp>

namespace rondo::detail {

/// A first-in, first-out queue of jobs.
///
/// A queued job's `prev` is the address of the pointer that leads to it, plus one to tell it from a link of a
/// ring. It goes stale when the job becomes the first, so that taking a job touches no other.
class JobQueue {
 public:
  JobQueue() = default;
  JobQueue(const JobQueue&) = delete;
  JobQueue& operator=(const JobQueue&) = delete;

  /// Whether `job` is in a queue of this kind.
  static bool is_queued(const Job& job) noexcept { return reinterpret_cast<std::uintptr_t>(job.prev) % 2 != 0; }

  bool empty() const noexcept { return head_ == nullptr; }

  RONDO_HOT void push_back(Job& job) noexcept {
    Link* const last = tail_;
    job.next = nullptr;
    job.prev = last;
    *decode(last) = &job;
    tail_ = encode(&job.next);
  }

  void push_front(Job& job) noexcept { insert_at(&head_, job); }
  void insert_before(Job& queued, Job& job) noexcept { insert_at(slot_of(queued), job); }

  /// The queue must not be empty.
  RONDO_HOT Job& pop_front() noexcept {
    Link* const first = head_;
    head_ = first->next;
    if (!head_) tail_ = encode(&head_);
    first->prev = nullptr;
    return *static_cast<Job*>(first);
  }

  /// `job` must be in this queue.
  void withdraw(Job& job) noexcept {
    Link** const slot = slot_of(job);
    *slot = job.next;
    if (job.next) {
      job.next->prev = encode(slot);
    } else {
      tail_ = encode(slot);
    }
    job.prev = nullptr;
  }

  /// Moves all of `other` to the end of this queue.
  void append(JobQueue& other) noexcept {
    if (other.empty()) return;
    other.head_->prev = tail_;
    *decode(tail_) = std::exchange(other.head_, nullptr);
    tail_ = std::exchange(other.tail_, encode(&other.head_));
  }

  /// Null if the queue is empty. The rest follow through `next`.
  const Link* peek() const noexcept { return head_; }

  template <class Visit>
  void for_each(Visit visit) const {
    for (Link* link = head_; link; link = link->next) visit(*static_cast<Job*>(link));
  }

  /// Puts the highest teardown rank first. A radix sort, which is linear and does not allocate.
  void sort_for_teardown() noexcept {
    if (empty()) return;
    const std::uint64_t first_rank = static_cast<Job*>(head_)->teardown_rank();
    std::uint64_t differing_bits = 0;
    for_each([&](const Job& job) { differing_bits |= job.teardown_rank() ^ first_rank; });
    if (differing_bits == 0) return;
    const int width = static_cast<int>(std::bit_width(differing_bits));
    const int shift = width > digit_bits ? width - digit_bits : 0;
    std::array<JobQueue, std::size_t{1} << digit_bits> buckets;
    while (!empty()) {
      Job& job = pop_front();
      buckets[(job.teardown_rank() >> shift) % buckets.size()].push_back(job);
    }
    for (auto bucket = buckets.rbegin(); bucket != buckets.rend(); ++bucket) {
      if (shift != 0) bucket->sort_for_teardown();
      append(*bucket);
    }
  }

 private:
  static constexpr int digit_bits = 8;

  static Link* encode(Link** slot) noexcept {
    return reinterpret_cast<Link*>(reinterpret_cast<std::byte*>(slot) + 1);
  }

  static Link** decode(Link* encoded) noexcept {
    return reinterpret_cast<Link**>(reinterpret_cast<std::byte*>(encoded) - 1);
  }

  Link** slot_of(const Job& job) noexcept { return head_ == &job ? &head_ : decode(job.prev); }

  void insert_at(Link** slot, Job& job) noexcept {
    job.next = std::exchange(*slot, &job);
    job.prev = encode(slot);
    if (job.next) {
      job.next->prev = encode(&job.next);
    } else {
      tail_ = encode(&job.next);
    }
  }

  Link* head_ = nullptr;
  Link* tail_ = encode(&head_);  // what the next job's `prev` will be
};

}  // namespace rondo::detail
