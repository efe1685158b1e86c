#include "andon/ops/print.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <mutex>
#include <ostream>
#include <vector>

#include "andon/autograd/node.h"

namespace andon {
namespace {

std::mutex options_mutex;
PrintOptions current_options;

// Stands for the elements left out, in a list of positions.
constexpr int64_t kGap = -1;

// Writes the nested brackets, with every element in one notation and one width.
class Printer {
 public:
  Printer(const Tensor& tensor, const PrintOptions& options)
      : tensor_(tensor),
        options_(options),
        summarise_(static_cast<double>(tensor.numel()) > options.threshold) {
    std::vector<Scalar> shown;
    collect(0, 0, shown);
    if (tensor.is_floating_point()) {
      // Zeros, infinities and NaN have no say in the notation or the width.
      std::erase_if(shown, [](Scalar value) {
        return value.toDouble() == 0 || !std::isfinite(value.toDouble());
      });
      choose_notation(shown);
    }
    for (const Scalar value : shown) width_ = std::max(width_, text_of(value).size());
  }

  std::string block(int64_t dim, int64_t offset, size_t indent) const {
    if (dim == tensor_.dim()) return fmt::format("{:>{}}", text_of(element(offset)), width_);
    const bool is_row = dim + 1 == tensor_.dim();
    const int64_t room = options_.line_width - static_cast<int64_t>(indent);
    const int64_t per_line =
        is_row ? std::max<int64_t>(1, room / static_cast<int64_t>(width_ + 2)) : 1;
    const std::string line_break = "," + std::string(is_row ? 1 : tensor_.dim() - dim - 1, '\n') +
                                   std::string(indent + 1, ' ');
    std::string text = "[";
    int64_t count = 0;
    for (const int64_t i : positions(dim)) {
      if (count > 0) text += count % per_line == 0 ? line_break : ", ";
      ++count;
      if (i != kGap) {
        text += block(dim + 1, offset + i * tensor_.strides()[dim], indent + 1);
      } else {
        text += is_row && options_.edge_items > 0 ? " ..." : "...";
      }
    }
    return text + "]";
  }

 private:
  Scalar element(int64_t offset) const {
    return Scalar::load(
        static_cast<const char*>(tensor_.data_ptr()) + offset * tensor_.element_size(),
        tensor_.dtype());
  }

  std::vector<int64_t> positions(int64_t dim) const {
    const int64_t size = tensor_.sizes()[dim];
    const int64_t edge = options_.edge_items;
    std::vector<int64_t> all;
    for (int64_t i = 0; i < size; ++i) {
      const bool skips = summarise_ && i == edge && size - edge > edge;
      all.push_back(skips ? kGap : i);
      if (skips) i = size - edge - 1;
    }
    return all;
  }

  void collect(int64_t dim, int64_t offset, std::vector<Scalar>& shown) const {
    if (dim == tensor_.dim()) return shown.push_back(element(offset));
    for (const int64_t i : positions(dim)) {
      if (i != kGap) collect(dim + 1, offset + i * tensor_.strides()[dim], shown);
    }
  }

  void choose_notation(const std::vector<Scalar>& values) {
    if (values.empty()) return;
    double least = INFINITY;
    double most = 0;
    for (const Scalar value : values) {
      const double magnitude = std::abs(value.toDouble());
      least = std::min(least, magnitude);
      most = std::max(most, magnitude);
      whole_ &= magnitude == std::ceil(magnitude);
    }
    scientific_ = options_.scientific.value_or(most / least > 1000 || most > 1e8 || least < 1e-4);
  }

  std::string text_of(Scalar value) const {
    if (!value.isFloatingPoint()) return to_string(value);
    const double real = value.toDouble();
    if (std::isnan(real)) return "nan";
    if (scientific_) return fmt::format("{:.{}e}", real, options_.precision);
    if (whole_ && std::isfinite(real)) return fmt::format("{:.0f}.", real);
    return fmt::format("{:.{}f}", real, options_.precision);
  }

  const Tensor& tensor_;
  PrintOptions options_;
  bool summarise_;
  bool whole_ = true;
  bool scientific_ = false;
  size_t width_ = 1;
};

std::string history_of(const Tensor& tensor) {
  try {
    if (const auto& node = tensor.grad_fn()) return "grad_fn=<" + node->name() + ">";
  } catch (const Error&) {
    // A view whose history a write has spoiled should still print.
    return "grad_fn=<Invalid>";
  }
  return tensor.requires_grad() ? "requires_grad=True" : "";
}

std::vector<std::string> suffixes_of(const Tensor& tensor) {
  std::vector<std::string> suffixes;
  const bool empty = tensor.numel() == 0;
  if (!tensor.is_cpu()) suffixes.push_back(format("device='{}'", tensor.device()));
  if (empty && tensor.dim() != 1)
    suffixes.push_back(fmt::format("size=({})", fmt::join(tensor.sizes(), ", ")));
  const ScalarType dtype = tensor.dtype();
  const bool evident =
      dtype == get_default_dtype() || (!empty && (dtype == kInt64 || dtype == kBool));
  if (!evident) suffixes.push_back("dtype=torch." + to_string(dtype));
  if (std::string history = history_of(tensor); !history.empty())
    suffixes.push_back(std::move(history));
  return suffixes;
}

}  // namespace

PrintOptions get_print_options() {
  const std::lock_guard lock(options_mutex);
  return current_options;
}

void set_print_options(const PrintOptions& options) {
  ANDON_CHECK_VALUE(options.precision >= 0 && options.precision <= 1000 &&
                        options.edge_items >= 0 && options.line_width >= 0,
                    "set_printoptions: precision must be in [0, 1000], and edgeitems and linewidth "
                    "must not be negative, got {}, {} and {}",
                    options.precision, options.edge_items, options.line_width);
  const std::lock_guard lock(options_mutex);
  current_options = options;
}

std::string to_string(const Tensor& tensor, std::string_view name) {
  const PrintOptions options = get_print_options();
  const size_t indent = name.size() + 1;
  const Tensor values = tensor.detach().cpu();
  std::string text = std::string(name) + "(" +
                     (values.numel() == 0 ? "[]" : Printer(values, options).block(0, 0, indent));
  // PyTorch counts the first line two characters too long, and this must break where it does.
  size_t line_length = text.size() - text.rfind('\n') + 1;
  for (const std::string& suffix : suffixes_of(tensor)) {
    const bool fits = line_length + suffix.size() + 2 <= static_cast<size_t>(options.line_width);
    text += (fits ? ", " : ",\n" + std::string(indent, ' ')) + suffix;
    line_length = (fits ? line_length + 2 : indent) + suffix.size();
  }
  return text + ")";
}

std::string to_string(const Tensor& tensor) {
  return tensor.defined() ? to_string(tensor, "tensor") : "tensor(undefined)";
}

std::ostream& operator<<(std::ostream& stream, const Tensor& tensor) {
  return stream << to_string(tensor);
}

}  // namespace andon
