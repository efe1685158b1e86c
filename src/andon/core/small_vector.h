// A vector that keeps its first few elements inline.
#pragma once

#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <new>
#include <utility>

#include "andon/core/array_ref.h"
#include "andon/core/platform/export.h"

namespace andon {

/// Allocates only beyond `N` elements, which keeps shapes and graph edges off the heap.
template <class T, size_t N>
class SmallVector {
 public:
  using value_type = T;
  using iterator = T*;
  using const_iterator = const T*;

  SmallVector() {}  // NOLINT(modernize-use-equals-default): a default would zero the buffer
  explicit SmallVector(size_t count) { resize(count); }
  SmallVector(size_t count, const T& value) { resize(count, value); }
  SmallVector(std::initializer_list<T> values) { append(ArrayRef<T>(values)); }
  SmallVector(ArrayRef<T> values) { append(values); }
  SmallVector(const SmallVector& other) { append(other); }
  SmallVector(SmallVector&& other) noexcept { take(other); }
  ~SmallVector() { release(); }

  SmallVector& operator=(const SmallVector& other) {
    if (this != &other) {
      clear();
      append(other);
    }
    return *this;
  }
  SmallVector& operator=(SmallVector&& other) noexcept {
    if (this != &other) {
      release();
      take(other);
    }
    return *this;
  }

  operator ArrayRef<T>() const { return ArrayRef<T>(data_, size_); }

  T* data() { return data_; }
  const T* data() const { return data_; }
  size_t size() const { return size_; }
  bool empty() const { return size_ == 0; }
  T* begin() { return data_; }
  T* end() { return data_ + size_; }
  const T* begin() const { return data_; }
  const T* end() const { return data_ + size_; }
  T& operator[](size_t i) { return data_[i]; }
  const T& operator[](size_t i) const { return data_[i]; }
  T& front() { return data_[0]; }
  const T& front() const { return data_[0]; }
  T& back() { return data_[size_ - 1]; }
  const T& back() const { return data_[size_ - 1]; }

  void reserve(size_t capacity) {
    if (capacity > capacity_) grow(capacity);
  }
  /// By value, so that an element of this vector survives the reallocation.
  void push_back(T value) {
    reserve(size_ + size_t{1});
    new (data_ + size_) T(std::move(value));
    ++size_;
  }
  template <class... Args>
  T& emplace_back(Args&&... args) {
    reserve(size_ + size_t{1});
    new (data_ + size_) T(std::forward<Args>(args)...);
    return data_[size_++];
  }
  void pop_back() { data_[--size_].~T(); }
  void clear() {
    while (size_ > 0) pop_back();
  }
  /// `values` must not lie in this vector.
  void append(ArrayRef<T> values) {
    reserve(size_ + values.size());
    T* next = end();
    for (const T& value : values) new (next++) T(value);
    size_ += static_cast<uint32_t>(values.size());
  }
  void resize(size_t count) {
    reserve(count);
    while (size_ > count) pop_back();
    for (; size_ < count; ++size_) new (data_ + size_) T();
  }
  void resize(size_t count, T value) {
    reserve(count);
    while (size_ > count) pop_back();
    for (; size_ < count; ++size_) new (data_ + size_) T(value);
  }
  T* insert(const T* position, T value) {
    const auto index = static_cast<size_t>(position - data_);
    push_back(std::move(value));
    for (size_t i = size_ - 1; i > index; --i) std::swap(data_[i], data_[i - 1]);
    return data_ + index;
  }
  T* erase(const T* position) {
    const auto index = static_cast<size_t>(position - data_);
    for (size_t i = index + 1; i < size_; ++i) data_[i - 1] = std::move(data_[i]);
    pop_back();
    return data_ + index;
  }

 private:
  T* inline_data() { return reinterpret_cast<T*>(buffer_); }

  ANDON_NOINLINE void grow(size_t needed) {
    const size_t capacity = needed > size_t{2} * capacity_ ? needed : size_t{2} * capacity_;
    if (capacity > UINT32_MAX) throw std::bad_alloc();
    // NOLINTNEXTLINE(bugprone-sizeof-expression)
    T* larger = static_cast<T*>(::operator new(capacity * sizeof(T)));
    const uint32_t size = size_;
    for (uint32_t i = 0; i < size; ++i) new (larger + i) T(std::move(data_[i]));
    release();
    data_ = larger;
    size_ = size;
    capacity_ = static_cast<uint32_t>(capacity);
  }
  void release() {
    clear();
    if (data_ != inline_data()) ::operator delete(data_);
    data_ = inline_data();
    capacity_ = N;
  }
  void take(SmallVector& other) {
    size_ = other.size_;
    if (other.data_ == other.inline_data()) {
      for (uint32_t i = 0; i < size_; ++i) new (data_ + i) T(std::move(other.data_[i]));
      other.clear();
    } else {
      data_ = std::exchange(other.data_, other.inline_data());
      capacity_ = std::exchange(other.capacity_, uint32_t{N});
      other.size_ = 0;
    }
  }

  T* data_ = inline_data();
  uint32_t size_ = 0;
  uint32_t capacity_ = N;
  alignas(T) unsigned char buffer_[N * sizeof(T)];  // NOLINT(bugprone-sizeof-expression)
};

}  // namespace andon
