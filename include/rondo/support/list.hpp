#pragma once

#include <rondo/support/config.hpp>

namespace rondo::detail {

/// The hook of an intrusive ring. A `JobQueue` uses it too. `prev` is null while the node is in neither.
struct Link {
  Link* next;  // left uninitialised: hot paths set it when they link the node
  Link* prev = nullptr;

  Link() noexcept {}  // NOLINT(*-member-init, *-use-equals-default)
  Link(const Link&) = delete;
  Link& operator=(const Link&) = delete;

  bool is_linked() const noexcept { return prev != nullptr; }

  void form_ring() noexcept { next = prev = this; }

  void link_after(Link& other) noexcept {
    Link* const following = other.next;
    prev = &other;
    next = following;
    following->prev = this;
    other.next = this;
  }

  void unlink() noexcept {
    prev->next = next;
    next->prev = prev;
    prev = nullptr;
  }
};

/// An intrusive list of `Node`s, which derive from `Hook`. It owns nothing, and a node can leave it
/// without knowing which list it is in.
template <class Node, class Hook = Link>
class List {
 public:
  List() noexcept { head_.form_ring(); }

  bool empty() const noexcept { return head_.next == &head_; }
  Node& front() const noexcept { return node_of(*head_.next); }
  Node& back() const noexcept { return node_of(*head_.prev); }

  /// Null after the last node.
  Node* after(const Hook& node) const noexcept { return node.next == &head_ ? nullptr : &node_of(*node.next); }

  void push_back(Node& node) noexcept { static_cast<Hook&>(node).link_after(*head_.prev); }

  void push_front(Node& node) noexcept { static_cast<Hook&>(node).link_after(head_); }

  /// Null when the list is empty.
  Node* pop_front() noexcept {
    if (empty()) return nullptr;
    Link& first = *head_.next;
    head_.next = first.next;
    first.next->prev = &head_;
    first.prev = nullptr;
    return &node_of(first);
  }

  /// Moves all of `other` to the end of this list.
  void append(List& other) noexcept {
    if (other.empty()) return;
    other.head_.next->prev = head_.prev;
    head_.prev->next = other.head_.next;
    other.head_.prev->next = &head_;
    head_.prev = other.head_.prev;
    other.head_.form_ring();
  }

  /// `visit` may unlink the node that it is given, but no other.
  template <class Visit>
  void for_each(Visit visit) const {
    for (Link* link = head_.next; link != &head_;) {
      Link* const following = link->next;
      visit(node_of(*link));
      link = following;
    }
  }

  /// The list that holds `node` and nothing else, or null if `node` has company.
  static List* sole_holder(Hook& node) noexcept {
    return node.next == node.prev ? reinterpret_cast<List*>(node.next) : nullptr;
  }

 private:
  static Node& node_of(Link& link) noexcept { return static_cast<Node&>(static_cast<Hook&>(link)); }

  Link head_;
};

}  // namespace rondo::detail
