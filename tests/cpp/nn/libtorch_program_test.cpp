// A training program written for LibTorch, in its spellings only.
#include <gtest/gtest.h>
#include <torch/torch.h>

namespace {

namespace F = torch::nn::functional;

// Class 1 is bright on the left, and class 0 on the right.
struct Halves : torch::data::Dataset<Halves> {
  torch::data::Example<> get(size_t index) override {
    using torch::indexing::Slice;
    const auto label = static_cast<int64_t>(index % 2);
    at::Tensor image = torch::rand({1, 8, 8});
    image.index_put_({0, Slice(), Slice(4 - 4 * label, 8 - 4 * label)}, 2.0);
    return {image, torch::tensor(label, torch::kLong)};
  }
  torch::optional<size_t> size() const override { return 64; }
};

struct ClassifierImpl : torch::nn::Module {
  ClassifierImpl() : conv(torch::nn::Conv2dOptions(1, 4, /*kernel_size=*/3)), fc(36, 2) {
    register_module("conv", conv);
    register_module("drop", drop);
    register_module("fc", fc);
    torch::nn::init::kaiming_normal_(conv->weight, 0, torch::kFanOut, torch::kReLU);
  }

  torch::Tensor forward(torch::Tensor x) {
    TORCH_CHECK(x.dim() == 4, "expected images, got ", x.sizes());
    x = torch::relu(torch::max_pool2d(drop->forward(conv->forward(x)), 2));
    x = torch::dropout(x.view({-1, 36}), /*p=*/0.1, /*train=*/is_training());
    return F::log_softmax(fc(x), F::LogSoftmaxFuncOptions(1));
  }

  torch::nn::Conv2d conv;
  torch::nn::Dropout2d drop;
  torch::nn::Linear fc;
};
TORCH_MODULE(Classifier);

TEST(LibTorchProgram, Trains) {
  torch::manual_seed(1);
  const torch::Device device(torch::cuda::is_available() ? torch::kCUDA : torch::kCPU);
  Classifier model;
  model->to(device);
  auto dataset = Halves()
                     .map(torch::data::transforms::Normalize<>(1.0, 0.5))
                     .map(torch::data::transforms::Stack<>());
  const size_t size = dataset.size().value();
  auto loader = torch::data::make_data_loader(std::move(dataset),
                                              torch::data::DataLoaderOptions().batch_size(16));
  torch::optim::SGD optimizer(model->parameters(), torch::optim::SGDOptions(0.02).momentum(0.5));

  for (const auto epoch : c10::irange(4)) {
    for (auto& batch : *loader) {
      optimizer.zero_grad();
      auto loss = torch::nll_loss(model(batch.data.to(device)), batch.target.to(torch::kCPU));
      AT_ASSERT(!std::isnan(loss.item<float>()));
      loss.backward();
      optimizer.step();
    }
    static_cast<torch::optim::SGDOptions&>(optimizer.param_groups()[0].options())
        .lr(0.02 / (epoch + 1));
  }

  const torch::NoGradGuard no_grad;
  model->eval();
  int64_t correct = 0;
  double total_loss = 0;
  for (const auto& batch : *loader) {
    const auto output = model->forward(batch.data);
    total_loss +=
        torch::nll_loss(output, batch.target, /*weight=*/{}, torch::Reduction::Sum).item<double>();
    correct += output.argmax(1).eq(batch.target).sum().item<int64_t>();
  }
  EXPECT_EQ(correct, size);
  EXPECT_LT(total_loss, 16);
}

TEST(LibTorchProgram, ChecksJoinTheirMessage) {
  try {
    Classifier()(torch::ones({2, 3}));
    FAIL();
  } catch (const c10::Error& error) {
    EXPECT_STREQ(error.what(), "expected images, got [2, 3]");
  }
  EXPECT_THROW(TORCH_CHECK(1 > 2), c10::Error);
}

struct ScaleImpl : torch::nn::Module {
  torch::Tensor forward(const torch::Tensor& x, double factor = 2, double shift = 1) {
    return x * factor + shift;
  }

 protected:
  FORWARD_HAS_DEFAULT_ARGS({1, torch::nn::AnyValue(2.0)}, {2, torch::nn::AnyValue(1.0)})
};

TEST(LibTorchProgram, LeavesOutDefaultArguments) {
  torch::nn::AnyModule scale(std::make_shared<ScaleImpl>());
  const auto one = torch::ones({});
  EXPECT_EQ(scale.forward(one).item<float>(), 3);
  EXPECT_EQ(scale.forward(one, 5.0).item<float>(), 6);
  EXPECT_EQ(scale.forward(one, 5.0, 3.0).item<float>(), 8);
  EXPECT_THROW(scale.forward(), c10::Error);
  EXPECT_THROW(scale.forward(one, 5.0, 3.0, 1.0), c10::Error);

  using Result = std::tuple<torch::Tensor, std::tuple<torch::Tensor, torch::Tensor>>;
  torch::nn::Sequential reader(torch::nn::Embedding(3, 4), torch::nn::LSTM(4, 8));
  const auto states = std::get<0>(reader->forward<Result>(torch::zeros({5, 2}, torch::kLong)));

  torch::nn::Transformer model(torch::nn::TransformerOptions(8, 2, 1, 1).dropout(0));
  const auto mask = model->generate_square_subsequent_mask(5);
  const auto memory = model->encoder.forward(states);
  EXPECT_TRUE(
      model->decoder.forward(states, memory, mask).equal(model->forward(states, states, {}, mask)));
}

TEST(LibTorchProgram, VisitsModulesByPointerAndWhenConst) {
  using torch::nn::Module;
  const Classifier model;
  std::string seen;
  model->apply(
      [&](const std::shared_ptr<Module>& m) { seen += m->as<torch::nn::Linear>() ? "L" : "-"; });
  model->apply(
      [&](const std::string& path, const std::shared_ptr<Module>& /*m*/) { seen += path; });
  const Module& fixed = *model;
  fixed.apply([&](const Module& m) { seen += m.as<torch::nn::Conv2d>() ? "C" : "-"; });
  fixed.apply([&](const std::string& path, const Module& /*m*/) { seen += " " + path; }, "m");
  EXPECT_EQ(seen, "---Lconvdropfc-C-- m m.conv m.drop m.fc");
}

TEST(LibTorchProgram, HonoursOrRefusesRareOptions) {
  const auto out = torch::empty({1, 2});
  F::normalize(torch::tensor({{0.0, 4.0}}), F::NormalizeFuncOptions().out(out));
  EXPECT_TRUE(out.equal(torch::tensor({{0.0, 1.0}})));

  const auto index = torch::tensor({0});
  using Pretrained = torch::nn::EmbeddingFromPretrainedOptions;
  EXPECT_THROW(F::embedding(index, out, F::EmbeddingFuncOptions().sparse(true)), c10::Error);
  EXPECT_THROW(torch::nn::Embedding::from_pretrained(out, Pretrained().sparse(true)), c10::Error);
  EXPECT_THROW(torch::nn::Embedding::from_pretrained(out, Pretrained().padding_idx(1)), c10::Error);
}

}  // namespace
