// What `Dataset::map` takes.
#pragma once

#include <functional>

#include "andon/data/dataset.h"

namespace andon::data::transforms {

template <class InputBatch, class OutputBatch>
class BatchTransform {
 public:
  using InputBatchType = InputBatch;
  using OutputBatchType = OutputBatch;

  BatchTransform() = default;
  BatchTransform(const BatchTransform&) = default;
  BatchTransform& operator=(const BatchTransform&) = default;
  virtual ~BatchTransform() = default;

  virtual OutputBatch apply_batch(InputBatch batch) = 0;
};

/// Changes each example by itself.
template <class Input, class Output>
class Transform : public BatchTransform<std::vector<Input>, std::vector<Output>> {
 public:
  using InputType = Input;
  using OutputType = Output;

  virtual Output apply(Input input) = 0;

  std::vector<Output> apply_batch(std::vector<Input> batch) override {
    std::vector<Output> outputs;
    outputs.reserve(batch.size());
    for (Input& input : batch) outputs.push_back(apply(std::move(input)));
    return outputs;
  }
};

/// Changes each example's data, and leaves its target.
template <class Target = Tensor>
class TensorTransform : public Transform<Example<Tensor, Target>, Example<Tensor, Target>> {
 public:
  virtual Tensor operator()(Tensor input) = 0;

  Example<Tensor, Target> apply(Example<Tensor, Target> example) override {
    example.data = (*this)(std::move(example.data));
    return example;
  }
};

template <class Input, class Output = Input>
class BatchLambda : public BatchTransform<Input, Output> {
 public:
  explicit BatchLambda(std::function<Output(Input)> function) : function_(std::move(function)) {}
  Output apply_batch(Input batch) override { return function_(std::move(batch)); }

 private:
  std::function<Output(Input)> function_;
};

template <class Input, class Output = Input>
class Lambda : public Transform<Input, Output> {
 public:
  explicit Lambda(std::function<Output(Input)> function) : function_(std::move(function)) {}
  Output apply(Input input) override { return function_(std::move(input)); }

 private:
  std::function<Output(Input)> function_;
};

template <class Target = Tensor>
class TensorLambda : public TensorTransform<Target> {
 public:
  explicit TensorLambda(std::function<Tensor(Tensor)> function) : function_(std::move(function)) {}
  Tensor operator()(Tensor input) override { return function_(std::move(input)); }

 private:
  std::function<Tensor(Tensor)> function_;
};

/// Turns a batch of examples into one.
template <class T, class Batch = std::vector<T>>
using Collation = BatchTransform<Batch, T>;
template <class T, class Batch = std::vector<T>>
using Collate = BatchLambda<Batch, T>;

namespace detail {

/// Float32 of shape (C, 1, 1).
ANDON_API Tensor per_channel(ArrayRef<double> values);
ANDON_API Tensor stack_rows(TensorList rows);

}  // namespace detail

/// `(data - mean) / stddev` for (C, H, W) data, with one value in all or one per channel.
template <class Target = Tensor>
struct Normalize : TensorTransform<Target> {
  Normalize(ArrayRef<double> means, ArrayRef<double> stddevs)
      : mean(detail::per_channel(means)), stddev(detail::per_channel(stddevs)) {}

  Tensor operator()(Tensor input) override { return input.sub(mean).div(stddev); }

  Tensor mean;
  Tensor stddev;
};

/// Stacks the examples' data, and their targets if they have any, along a new first dim.
template <class T = Example<>>
struct Stack : Collation<T> {
  T apply_batch(std::vector<T> examples) override {
    const auto stacked = [&](Tensor T::*field) {
      std::vector<Tensor> rows;
      rows.reserve(examples.size());
      for (T& example : examples) rows.push_back(std::move(example.*field));
      return detail::stack_rows(rows);
    };
    if constexpr (std::is_void_v<typename T::TargetType>) {
      return stacked(&T::data);
    } else {
      return {stacked(&T::data), stacked(&T::target)};
    }
  }
};

}  // namespace andon::data::transforms
