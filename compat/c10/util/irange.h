// `for (const auto i : c10::irange(n))`, without the weight of <ranges>.
#pragma once

namespace c10 {

template <class Integer>
struct integer_range {
  struct Iterator {
    Integer value;

    constexpr Integer operator*() const { return value; }
    constexpr Iterator& operator++() {
      ++value;
      return *this;
    }
    constexpr bool operator==(const Iterator&) const = default;
  };

  constexpr Iterator begin() const { return {first}; }
  constexpr Iterator end() const { return {last < first ? first : last}; }

  Integer first;
  Integer last;
};

template <class Begin, class End>
constexpr integer_range<End> irange(Begin begin, End end) {
  return {static_cast<End>(begin), end};
}

template <class End>
constexpr integer_range<End> irange(End end) {
  return {End(), end};
}

}  // namespace c10
