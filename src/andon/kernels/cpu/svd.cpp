// Golub and Kahan's method: reflections reduce the matrix to two diagonals, and shifted QR steps
// then drive the upper one to zero. It works on the transpose, whose columns are contiguous.
#include "andon/kernels/svd.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <vector>

#include "andon/core/error.h"
#include "andon/core/parallel.h"
#include "andon/kernels/backend.h"

namespace andon::cpu {
namespace {

double dot(const double* a, const double* b, int64_t length) {
  // Fixed partial sums, which vectorise without reordering.
  constexpr int64_t kLanes = 8;
  double sums[kLanes] = {};
  int64_t i = 0;
  for (; i + kLanes <= length; i += kLanes) {
    for (int64_t lane = 0; lane < kLanes; ++lane) sums[lane] += a[i + lane] * b[i + lane];
  }
  double total = 0;
  for (const double sum : sums) total += sum;
  for (; i < length; ++i) total += a[i] * b[i];
  return total;
}

void add_multiple(double* to, const double* from, double factor, int64_t length) {
  for (int64_t i = 0; i < length; ++i) to[i] += factor * from[i];
}

/// `I - weight * v * v.T`, which maps the vector that it was made from to `image` times an axis.
struct Reflection {
  /// Turns `x` into `v`, whose first element is 1.
  Reflection(double* x, int64_t size) : v(x), length(size), image(x[0]) {
    const double rest = dot(x + 1, x + 1, length - 1);
    // Less is far below the rounding of the largest element, and near to underflow.
    if (rest > 1e-200) {
      image = -std::copysign(std::sqrt(x[0] * x[0] + rest), x[0]);
      weight = (image - x[0]) / image;
      const double reciprocal = 1 / (x[0] - image);
      for (int64_t i = 1; i < length; ++i) x[i] *= reciprocal;
    }
    x[0] = 1;
  }

  void apply(double* y) const { add_multiple(y, v, -weight * dot(v, y, length), length); }

  const double* v;
  int64_t length;
  double image;
  double weight = 0;
};

/// Maps (y, z) to (length, 0).
struct Rotation {
  Rotation(double y, double z) {
    const double scale = std::max(std::abs(y), std::abs(z));
    if (scale == 0) return;
    length = scale * std::sqrt(y / scale * (y / scale) + z / scale * (z / scale));
    cosine = y / length;
    sine = z / length;
  }

  void apply(double& y, double& z) const {
    const double turned = cosine * y + sine * z;
    z = cosine * z - sine * y;
    y = turned;
  }

  double cosine = 1;
  double sine = 0;
  double length = 0;
};

/// Contiguous vectors, which may be absent.
struct Vectors {
  double* data;
  int64_t length;

  double* operator[](int64_t i) const { return data + i * length; }

  void turn(Rotation rotation, int64_t first, int64_t second) const {
    if (data == nullptr) return;
    double* const a = (*this)[first];
    double* const b = (*this)[second];
    for (int64_t i = 0; i < length; ++i) rotation.apply(a[i], b[i]);
  }
};

class Decomposition {
 public:
  Decomposition(const SvdBatch& batch, int64_t index)
      : count_(batch.count),
        long_{batch.rows + index * count_ * batch.width, batch.width},
        short_{batch.left != nullptr ? batch.left + index * count_ * count_ : nullptr, count_},
        diagonal_(batch.values + index * count_),
        upper_(count_) {}

  void run() {
    bidiagonalize();
    if (short_.data == nullptr) long_.data = nullptr;
    diagonalize();
    for (int64_t i = 0; i < count_; ++i) {
      if (diagonal_[i] < 0 && short_.data != nullptr) {
        for (int64_t j = 0; j < count_; ++j) short_[i][j] = -short_[i][j];
      }
      diagonal_[i] = std::abs(diagonal_[i]);
    }
  }

 private:
  void bidiagonalize() {
    std::vector<Reflection> down;
    std::vector<Reflection> across;
    std::vector<double> rows(count_ * count_);
    std::vector<double> mixture(long_.length);
    for (int64_t k = 0; k < count_; ++k) {
      diagonal_[k] = down.emplace_back(long_[k] + k, long_.length - k).image;
      if (k + 1 == count_) break;
      double* const row = rows.data() + k * count_;
      for (int64_t j = k + 1; j < count_; ++j) {
        down[k].apply(long_[j] + k);
        row[j] = long_[j][k];
      }
      upper_[k] = across.emplace_back(row + k + 1, count_ - k - 1).image;
      const int64_t below = long_.length - k - 1;
      std::fill_n(mixture.begin(), below, 0.0);
      for (int64_t j = k + 1; j < count_; ++j) {
        add_multiple(mixture.data(), long_[j] + k + 1, row[j], below);
      }
      for (int64_t j = k + 1; j < count_; ++j) {
        add_multiple(long_[j] + k + 1, mixture.data(), -across[k].weight * row[j], below);
      }
    }
    if (short_.data != nullptr) multiply_out(down, across);
  }

  // Last to first, so that each product can overwrite its own reflection.
  void multiply_out(const std::vector<Reflection>& down, const std::vector<Reflection>& across) {
    std::fill_n(short_.data, count_ * count_, 0.0);
    for (int64_t k = count_ - 1; k >= 0; --k) {
      short_[k][k] = 1;
      for (int64_t j = k + 1; j < count_; ++j) {
        down[k].apply(long_[j] + k);
        across[k].apply(short_[j] + k + 1);
      }
      std::fill_n(long_[k], k, 0.0);
      for (int64_t i = k; i < long_.length; ++i) long_[k][i] *= -down[k].weight;
      long_[k][k] += 1;
    }
  }

  void diagonalize() {
    double largest = 0;
    for (int64_t i = 0; i < count_; ++i) {
      largest = std::max(largest, std::abs(diagonal_[i]) + std::abs(upper_[i]));
    }
    // NaN does not count, so that it ends the iteration.
    const auto counts = [negligible = largest * std::numeric_limits<double>::epsilon()](double x) {
      return std::abs(x) > negligible;
    };
    // A value takes two or three steps.
    int64_t steps_left = 100 * count_;
    for (int64_t last = count_ - 1; last > 0;) {
      int64_t first = last;
      while (first > 0 && counts(upper_[first - 1])) --first;
      if (first > 0) upper_[first - 1] = 0;
      if (first == last) {
        --last;
        continue;
      }
      ANDON_CHECK(steps_left-- > 0, "linalg.svdvals: no convergence for {} values", count_);
      const int64_t zero =
          std::find_if_not(diagonal_ + first, diagonal_ + last, counts) - diagonal_;
      zero < last ? clear_row(zero, last) : step(first, last);
    }
  }

  /// Where the diagonal is zero, the rest of the row can be turned into the rows below.
  void clear_row(int64_t row, int64_t last) {
    double stray = upper_[row];
    diagonal_[row] = upper_[row] = 0;
    for (int64_t j = row + 1; j <= last; ++j) {
      const Rotation rotation(diagonal_[j], stray);
      diagonal_[j] = rotation.length;
      stray = 0;
      if (j < last) rotation.apply(upper_[j], stray);
      long_.turn(rotation, j, row);
    }
  }

  /// One QR step on the square of a block, with Wilkinson's shift, as a chase of one stray element.
  void step(int64_t first, int64_t last) {
    double* const d = diagonal_;
    double* const e = upper_.data();
    const double before = last - 1 > first ? e[last - 2] : 0;
    const double coupling = d[last - 1] * e[last - 1];
    const double half_gap = ((d[last - 1] - d[last]) * (d[last - 1] + d[last]) +
                             (before - e[last - 1]) * (before + e[last - 1])) /
                            2;
    const double root =
        std::copysign(std::sqrt(half_gap * half_gap + coupling * coupling), half_gap);
    double lead = (d[first] - d[last]) * (d[first] + d[last]) - e[last - 1] * e[last - 1] +
                  coupling * coupling / (half_gap + root);
    double stray = d[first] * e[first];
    for (int64_t k = first; k < last; ++k) {
      const Rotation columns(lead, stray);
      if (k > first) e[k - 1] = columns.length;
      stray = 0;
      columns.apply(d[k], e[k]);
      columns.apply(stray, d[k + 1]);
      short_.turn(columns, k, k + 1);

      const Rotation rows(d[k], stray);
      d[k] = rows.length;
      stray = 0;
      rows.apply(e[k], d[k + 1]);
      if (k + 1 < last) rows.apply(stray, e[k + 1]);
      long_.turn(rows, k, k + 1);
      lead = e[k];
    }
  }

  int64_t count_;
  Vectors long_;
  Vectors short_;
  double* diagonal_;
  std::vector<double> upper_;
};

void decompose(const SvdBatch& batch) {
  const int64_t cost = 16 * std::min<int64_t>(batch.count, 1024) * batch.count * batch.width;
  parallel_for(0, batch.matrices, grain_for(cost), [&](int64_t first, int64_t last) {
    for (int64_t i = first; i < last; ++i) Decomposition(batch, i).run();
  });
}

}  // namespace

const SvdKernels* svd_kernels() {
  static constexpr SvdKernels kKernels = {decompose};
  return &kKernels;
}

}  // namespace andon::cpu
