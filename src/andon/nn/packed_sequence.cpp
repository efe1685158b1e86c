#include "andon/nn/packed_sequence.h"

#include <algorithm>

#include "andon/ops/tensor_from.h"

namespace andon::nn::utils::rnn {
namespace {

void check_lengths(const char* op, const Tensor& lengths, int64_t batch) {
  ANDON_CHECK(lengths.dim() == 1 && lengths.size(0) == batch,
              "{}: lengths must have an entry for each of the {} sequences, got shape {}", op,
              batch, lengths.sizes());
}

}  // namespace

Tensor invert_permutation(const Tensor& permutation) {
  return permutation.defined() ? permutation.argsort() : Tensor();
}

PackedSequence::PackedSequence(Tensor data, Tensor batch_sizes, Tensor sorted_indices,
                               Tensor unsorted_indices)
    : data_(std::move(data)),
      batch_sizes_(std::move(batch_sizes)),
      sorted_indices_(std::move(sorted_indices)),
      unsorted_indices_(unsorted_indices.defined() ? std::move(unsorted_indices)
                                                   : invert_permutation(sorted_indices_)) {}

PackedSequence PackedSequence::to(TensorOptions options) const {
  const Tensor data = data_.to(options);
  const auto moved = [&](const Tensor& order) {
    return order.defined() ? order.to(data.device()) : order;
  };
  return PackedSequence(data, batch_sizes_, moved(sorted_indices_), moved(unsorted_indices_));
}

PackedSequence pack_padded_sequence(const Tensor& input, const Tensor& lengths, bool batch_first,
                                    bool enforce_sorted) {
  Tensor sorted = input;
  Tensor counts = lengths.to(kInt64);
  Tensor order;
  if (!enforce_sorted) {
    const int64_t batch_dim = batch_first ? 0 : 1;
    check_lengths("pack_padded_sequence", lengths, input.size(batch_dim));
    std::tie(counts, order) = counts.sort(/*dim=*/0, /*descending=*/true);
    order = order.to(input.device());
    sorted = input.index_select(batch_dim, order);
  }
  const auto [data, batch_sizes] = _pack_padded_sequence(sorted, counts, batch_first);
  return PackedSequence(data, batch_sizes, order);
}

std::tuple<Tensor, Tensor> pad_packed_sequence(const PackedSequence& sequence, bool batch_first,
                                               double padding_value,
                                               std::optional<int64_t> total_length) {
  const int64_t longest = sequence.batch_sizes().size(0);
  const int64_t steps = total_length.value_or(longest);
  ANDON_CHECK_VALUE(
      steps >= longest,
      "pad_packed_sequence: total_length must be at least the longest sequence's {}, got {}",
      longest, steps);
  const auto [padded, lengths] = _pad_packed_sequence(sequence.data(), sequence.batch_sizes(),
                                                      batch_first, padding_value, steps);
  const Tensor& order = sequence.unsorted_indices();
  if (!order.defined()) return {padded, lengths};
  return {padded.index_select(batch_first ? 0 : 1, order), lengths.index_select(0, order.cpu())};
}

std::vector<Tensor> unpad_sequence(const Tensor& padded_sequences, const Tensor& lengths,
                                   bool batch_first) {
  std::vector<Tensor> sequences = padded_sequences.unbind(batch_first ? 0 : 1);
  check_lengths("unpad_sequence", lengths, static_cast<int64_t>(sequences.size()));
  for (int64_t i = 0; i < lengths.size(0); ++i) {
    const int64_t length = std::max<int64_t>(lengths[i].item<int64_t>(), 0);
    sequences[i] = sequences[i].slice(0, 0, length).clone(MemoryFormat::Contiguous);
  }
  return sequences;
}

PackedSequence pack_sequence(TensorList sequences, bool enforce_sorted) {
  std::vector<int64_t> lengths;
  for (const Tensor& sequence : sequences) lengths.push_back(sequence.size(0));
  return pack_padded_sequence(pad_sequence(sequences), tensor(lengths), /*batch_first=*/false,
                              enforce_sorted);
}

std::vector<Tensor> unpack_sequence(const PackedSequence& packed_sequences) {
  const auto [padded, lengths] = pad_packed_sequence(packed_sequences);
  return unpad_sequence(padded, lengths);
}

}  // namespace andon::nn::utils::rnn
