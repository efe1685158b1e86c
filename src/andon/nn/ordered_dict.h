// A small dict that keeps its order of insertion.
#pragma once

#include <initializer_list>
#include <string>
#include <utility>
#include <vector>

#include "andon/core/error.h"

namespace andon {

/// Looks keys up by scanning, which suits the few members of a module.
template <class Key, class Mapped>
class OrderedDict {
 public:
  /// Offers `item.key()` and `item.value()`, and unpacks as `auto& [key, value]`.
  struct Item : std::pair<Key, Mapped> {
    using std::pair<Key, Mapped>::pair;

    const Key& key() const { return this->first; }
    Mapped& value() { return this->second; }
    const Mapped& value() const { return this->second; }
    Mapped& operator*() { return value(); }
    const Mapped& operator*() const { return value(); }
    Mapped* operator->() { return &value(); }
    const Mapped* operator->() const { return &value(); }
  };

  OrderedDict() = default;
  OrderedDict(std::initializer_list<Item> items) {
    for (const Item& item : items) insert(item.key(), item.value());
  }

  /// Throws if the key is present.
  Mapped& insert(Key key, Mapped value) {
    ANDON_CHECK(!contains(key), "the key '{}' is already defined", key);
    return items_.emplace_back(std::move(key), std::move(value)).value();
  }
  void erase(const Key& key) { items_.erase(items_.begin() + position(key)); }
  void clear() { items_.clear(); }

  /// Null if the key is absent.
  const Mapped* find(const Key& key) const {
    for (const Item& item : items_) {
      if (item.key() == key) return &item.value();
    }
    return nullptr;
  }
  Mapped* find(const Key& key) { return const_cast<Mapped*>(std::as_const(*this).find(key)); }
  bool contains(const Key& key) const { return find(key) != nullptr; }

  /// These throw if there is no such item.
  Mapped& operator[](const Key& key) { return items_[position(key)].value(); }
  const Mapped& operator[](const Key& key) const { return items_[position(key)].value(); }
  Item& operator[](size_t index) { return items_[checked(index)]; }
  const Item& operator[](size_t index) const { return items_[checked(index)]; }

  std::vector<Key> keys() const {
    std::vector<Key> keys;
    for (const Item& item : items_) keys.push_back(item.key());
    return keys;
  }
  std::vector<Mapped> values() const {
    std::vector<Mapped> values;
    for (const Item& item : items_) values.push_back(item.value());
    return values;
  }
  const std::vector<Item>& items() const { return items_; }
  size_t size() const { return items_.size(); }
  bool is_empty() const { return items_.empty(); }
  auto begin() { return items_.begin(); }
  auto end() { return items_.end(); }
  auto begin() const { return items_.begin(); }
  auto end() const { return items_.end(); }

 private:
  size_t position(const Key& key) const {
    for (size_t i = 0; i < size(); ++i) {
      if (items_[i].key() == key) return i;
    }
    ANDON_THROW(Index, "the key '{}' is not defined", key);
  }
  size_t checked(size_t index) const {
    ANDON_CHECK_INDEX(index < size(), "index {} is out of range for {} items", index, size());
    return index;
  }

  std::vector<Item> items_;
};

}  // namespace andon
