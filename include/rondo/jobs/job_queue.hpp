#pragma once

#include <array>
#include <bit>
#include <cstddef>
#include <rondo/jobs/job.hpp>

namespace rondo::detail {

/// A first-in, first-out queue of jobs.
///
/// A queued job's `prev` is the address of the pointer that leads to it, plus one to tell it from a link of a
/// ring. It goes stale when the job becomes the first, so that taking a job touches no other. The last job's
/// `next` is not set, since the hot paths are limited by their stores.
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
    job.prev = last;
    *decode(last) = &job;
    tail_ = encode(&job.next);
  }

  void push_front(Job& job) noexcept { insert_at(&head_, job); }
  void insert_before(Job& queued, Job& job) noexcept { insert_at(slot_of(queued), job); }

  /// The queue must not be empty.
  RONDO_HOT Job& pop_front() noexcept {
    Link* const front = head_;
    if (is_last(*front)) {
      head_ = nullptr;
      tail_ = encode(&head_);
    } else {
      head_ = front->next;
    }
    front->prev = nullptr;
    return *static_cast<Job*>(front);
  }

  /// `job` must be in this queue.
  void withdraw(Job& job) noexcept {
    Link** const slot = slot_of(job);
    *slot = after(job);
    if (*slot) {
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

  /// Null if the queue is empty.
  Job* first() const noexcept { return static_cast<Job*>(head_); }

  /// Null after the last job.
  Job* after(const Job& job) const noexcept { return is_last(job) ? nullptr : static_cast<Job*>(job.next); }

  RONDO_HOT bool holds_only(const Job& job) const noexcept { return head_ == &job && is_last(job); }

  template <class Visit>
  void for_each(Visit visit) const {
    for (Job* job = first(); job; job = after(*job)) visit(*job);
  }

  /// Puts the highest teardown rank first. A radix sort, which is linear and does not allocate.
  void sort_for_teardown() noexcept {
    if (empty()) return;
    const std::uint64_t first_rank = first()->teardown_rank();
    std::uint64_t differing_bits = 0;
    for_each([&](const Job& job) { differing_bits |= job.teardown_rank() ^ first_rank; });
    if (differing_bits == 0) return;
    const int width = static_cast<int>(std::bit_width(differing_bits));
    const int shift = width > digit_bits ? width - digit_bits : 0;
    std::array<JobQueue, std::size_t{1} << digit_bits> buckets;
    while (!empty()) {
      Job& job = pop_front();
      buckets[(~job.teardown_rank() >> shift) % buckets.size()].push_back(job);  // the highest digit first
    }
    for (JobQueue& bucket : buckets) {
      if (shift != 0) bucket.sort_for_teardown();
      append(bucket);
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

  RONDO_HOT bool is_last(const Link& job) const noexcept { return &job.next == decode(tail_); }

  Link** slot_of(const Job& job) noexcept { return head_ == &job ? &head_ : decode(job.prev); }

  void insert_at(Link** slot, Job& job) noexcept {
    if (slot == decode(tail_)) return push_back(job);
    job.next = std::exchange(*slot, &job);
    job.prev = encode(slot);
    job.next->prev = encode(&job.next);
  }

  Link* head_ = nullptr;
  Link* tail_ = encode(&head_);  // what the next job's `prev` will be
};

}  // namespace rondo::detail
