// A borrowed, read-only run of values.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <optional>
#include <vector>

namespace andon {

/// Like `std::span<const T>`, but it also binds to `{1, 2}` and to one value, as LibTorch's does.
/// It must not outlive what it was made from: use it for parameters.
template <class T>
class ArrayRef {
 public:
  using value_type = T;
  using iterator = const T*;
  using const_iterator = const T*;

  constexpr ArrayRef() = default;
  constexpr ArrayRef(const T& one) : data_(&one), size_(1) {}
  // A template, so that `{0, 1}` cannot be read as a null pointer and a size.
  template <class U, class = std::enable_if_t<std::is_same_v<std::remove_const_t<U>, T>>>
  constexpr ArrayRef(U* data, size_t size) : data_(data), size_(size) {}
  constexpr ArrayRef(const std::initializer_list<T>& list)
      : ArrayRef(std::data(list), list.size()) {}
  ArrayRef(const std::vector<T>& values) : data_(values.data()), size_(values.size()) {}
  template <size_t N>
  constexpr ArrayRef(const std::array<T, N>& values) : data_(values.data()), size_(N) {}

  constexpr const T* data() const { return data_; }
  constexpr size_t size() const { return size_; }
  constexpr bool empty() const { return size_ == 0; }
  constexpr const T* begin() const { return data_; }
  constexpr const T* end() const { return data_ + size_; }
  constexpr const T& front() const { return data_[0]; }
  constexpr const T& back() const { return data_[size_ - 1]; }
  constexpr const T& operator[](size_t i) const { return data_[i]; }

  constexpr ArrayRef slice(size_t start, size_t count) const {
    return ArrayRef(data_ + start, count);
  }
  constexpr ArrayRef slice(size_t start) const { return slice(start, size_ - start); }
  std::vector<T> vec() const { return std::vector<T>(begin(), end()); }

  constexpr bool equals(ArrayRef other) const {
    if (size_ != other.size_) return false;
    for (size_t i = 0; i < size_; ++i) {
      if (!(data_[i] == other.data_[i])) return false;
    }
    return true;
  }

 private:
  const T* data_ = nullptr;
  size_t size_ = 0;
};

using IntArrayRef = ArrayRef<int64_t>;

inline bool operator==(IntArrayRef a, IntArrayRef b) { return a.equals(b); }
inline bool operator!=(IntArrayRef a, IntArrayRef b) { return !a.equals(b); }

/// An `IntArrayRef` that may be absent, and still binds to `{1, 2}` or `1`.
class OptionalIntArrayRef : public std::optional<IntArrayRef> {
 public:
  OptionalIntArrayRef() = default;
  OptionalIntArrayRef(std::nullopt_t /*none*/) {}
  OptionalIntArrayRef(const int64_t& one) : optional(IntArrayRef(one)) {}
  OptionalIntArrayRef(const std::initializer_list<int64_t>& list) : optional(IntArrayRef(list)) {}
  template <class List, class = std::enable_if_t<std::is_class_v<List> &&
                                                 std::is_convertible_v<const List&, IntArrayRef>>>
  OptionalIntArrayRef(const List& list) : optional(static_cast<IntArrayRef>(list)) {}
  template <class List>
  OptionalIntArrayRef(const std::optional<List>& list) {
    if (list) emplace(static_cast<IntArrayRef>(*list));
  }
};

}  // namespace andon
