// Batches of sequences of unequal length: padded, or packed for the recurrent layers.
#pragma once

#include "andon/generated/rnn.h"

namespace andon::nn::utils::rnn {

/// The order that undoes `permutation`; undefined if that is.
ANDON_API Tensor invert_permutation(const Tensor& permutation);

/// Sequences without padding: the first step of each, then the second of those that have one, and
/// so on. They are ordered longest first.
class ANDON_API PackedSequence {
 public:
  explicit PackedSequence(Tensor data, Tensor batch_sizes, Tensor sorted_indices = {},
                          Tensor unsorted_indices = {});

  const Tensor& data() const { return data_; }
  /// How many sequences reach each step.
  const Tensor& batch_sizes() const { return batch_sizes_; }
  /// Where each sequence was in the batch; undefined if they did not have to be sorted.
  const Tensor& sorted_indices() const { return sorted_indices_; }
  const Tensor& unsorted_indices() const { return unsorted_indices_; }

  /// Converts the data. `batch_sizes` stays on the CPU.
  PackedSequence to(TensorOptions options) const;
  PackedSequence cpu() const { return to(kCPU); }
  PackedSequence cuda() const { return to(kCUDA); }
  bool is_cuda() const { return data_.is_cuda(); }

 private:
  Tensor data_;
  Tensor batch_sizes_;
  Tensor sorted_indices_;
  Tensor unsorted_indices_;
};

/// Drops the padding of a batch. With `enforce_sorted`, the longest sequence must come first.
ANDON_API PackedSequence pack_padded_sequence(const Tensor& input, const Tensor& lengths,
                                              bool batch_first = false, bool enforce_sorted = true);
/// The padded batch, in its first order, and the length of each sequence.
ANDON_API std::tuple<Tensor, Tensor> pad_packed_sequence(
    const PackedSequence& sequence, bool batch_first = false, double padding_value = 0,
    std::optional<int64_t> total_length = std::nullopt);

using andon::pad_sequence;
/// A copy of each sequence of a batch, without its padding.
ANDON_API std::vector<Tensor> unpad_sequence(const Tensor& padded_sequences, const Tensor& lengths,
                                             bool batch_first = false);

ANDON_API PackedSequence pack_sequence(TensorList sequences, bool enforce_sorted = true);
ANDON_API std::vector<Tensor> unpack_sequence(const PackedSequence& packed_sequences);

}  // namespace andon::nn::utils::rnn
