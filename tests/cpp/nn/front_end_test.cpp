// Modules, optimizers and loaders. One file, since each would parse the same headers again.
#include <gtest/gtest.h>

#include <cmath>
#include <filesystem>
#include <fstream>
#include <sstream>

#include "andon/andon.h"

namespace andon {
namespace {

using Names = std::vector<std::string>;

struct NetImpl : nn::Cloneable<NetImpl> {
  NetImpl() { NetImpl::reset(); }
  void reset() override {
    body =
        register_module("body", nn::Sequential(nn::Linear(3, 4), nn::BatchNorm1d(4), nn::ReLU()));
    head = register_module("head", nn::Linear(nn::LinearOptions(4, 2).bias(false)));
    scale = register_parameter("scale", ones({1}));
    register_buffer("scratch", zeros({1}), /*persistent=*/false);
  }
  Tensor forward(const Tensor& x) { return head(body(x)) * scale; }

  nn::Sequential body{nullptr};
  nn::Linear head{nullptr};
  Tensor scale;
};
ANDON_MODULE(Net);

Names keys_of(const serialize::Dict& state) {
  Names keys;
  for (const auto& [key, value] : state) keys.push_back(key.as_string());
  return keys;
}

void train(const Net& net, optim::Optimizer& optimizer, int steps) {
  const Tensor x = arange(12.0).view({4, 3}).sin();
  for (int step = 0; step < steps; ++step) {
    optimizer.zero_grad();
    nn::functional::cross_entropy(net(x), tensor({0, 1, 1, 0})).backward();
    optimizer.step();
  }
}

TEST(Module, ListsItsStateUnderPyTorchsKeys) {
  const Net net;
  EXPECT_EQ(keys_of(net->state_dict()),
            (Names{"scale", "body.0.weight", "body.0.bias", "body.1.weight", "body.1.bias",
                   "body.1.running_mean", "body.1.running_var", "body.1.num_batches_tracked",
                   "head.weight"}));
  EXPECT_EQ(net->parameters().size(), 6);
  EXPECT_EQ(net->named_modules().keys(), (Names{"", "body", "body.0", "body.1", "body.2", "head"}));
  EXPECT_TRUE(net->named_parameters()["head.weight"].is_same(net->head->weight));
}

TEST(Module, RefusesBadRegistrations) {
  const Net net;
  EXPECT_THROW(net->register_parameter("scale", ones({1})), Error);
  EXPECT_THROW(net->register_buffer("a.b", ones({1})), Error);
  EXPECT_THROW(net->body->register_module("loop", net), Error);
  EXPECT_THROW(nn::Linear(nullptr)->parameters(), Error);
  EXPECT_THROW(NetImpl().modules(), Error);
}

TEST(Module, ConvertsAndSwitchesModeInPlace) {
  const Net net;
  net->to(kFloat64);
  net->eval();
  const auto& norm = net->body->at<nn::BatchNorm1dImpl>(1);
  EXPECT_EQ(norm.running_mean.dtype(), kFloat64);
  EXPECT_EQ(norm.num_batches_tracked.dtype(), kInt64);
  EXPECT_FALSE(norm.is_training());
  EXPECT_EQ(net(ones({1, 3}, kFloat64)).dtype(), kFloat64);
}

TEST(Module, CloneIsDeep) {
  const Net net;
  net->eval();
  const Net twin(std::dynamic_pointer_cast<NetImpl>(net->clone()));
  EXPECT_EQ(fingerprint(twin), fingerprint(net));
  EXPECT_TRUE(twin(ones({1, 3})).equal(net(ones({1, 3}))));
  const std::string before = fingerprint(net);
  nn::init::zeros_(twin->body[0]->as<nn::Linear>()->weight);
  EXPECT_EQ(fingerprint(net), before);
  EXPECT_NE(fingerprint(twin), before);
}

TEST(Module, AFailedLoadChangesNothing) {
  const Net net;
  const std::string before = fingerprint(net);
  serialize::Dict state = Net()->state_dict();
  state.set("extra", 1);
  EXPECT_THROW(net->load_state_dict(state), Error);
  EXPECT_EQ(fingerprint(net), before);
  EXPECT_EQ(net->load_state_dict(state, /*strict=*/false).unexpected_keys, Names{"extra"});
  EXPECT_NE(fingerprint(net), before);
  state.set("scale", ones({2}));
  EXPECT_THROW(net->load_state_dict(state, /*strict=*/false), Error);
}

TEST(Module, HooksRunInsideAContainer) {
  const nn::ReLU relu;
  const nn::Sequential model(relu);
  relu->register_forward_pre_hook([](nn::Module&, auto& inputs) { inputs[0] = -inputs[0]; });
  const unsigned handle = relu->register_forward_hook(
      [](nn::Module&, const auto& inputs, Tensor& output) { output = output + 10 * inputs[0]; });
  EXPECT_EQ(model(full({1}, -2.0)).item<float>(), 22);
  relu->remove_hook(handle);
  EXPECT_EQ(relu(full({1}, -2.0)).item<float>(), 2);

  const nn::L1Loss loss;
  loss->register_forward_pre_hook([](nn::Module&, auto& inputs) { inputs[1] = inputs[1] * 5; });
  loss->register_forward_hook([](nn::Module&, const auto&, Tensor& output) { output = -output; });
  const Tensor one = ones({1});
  EXPECT_EQ(loss(one, ones({1})).item<float>(), -4);
  EXPECT_EQ(nn::AnyModule(loss).forward(one, one).item<float>(), -4);
}

struct Split : nn::Module {
  std::vector<Tensor> forward(const Tensor& x, int64_t parts) { return x.chunk(parts); }
};
struct Last : nn::Module {
  Tensor forward(std::vector<Tensor> parts) { return std::move(parts.back()); }
};

TEST(Containers, SequentialPassesAnyTypeAndChecksIt) {
  const nn::Sequential model(
      {{"split", Split()}, {"last", Last()}, {"leak", nn::Functional(leaky_relu, 0.5)}});
  EXPECT_EQ(model->forward(-arange(3.0), int64_t{3}).item<float>(), -1);
  EXPECT_THROW(model->forward(ones({3})), Error);
  EXPECT_THROW(model->forward(ones({3}), 3.0), Error);
  EXPECT_THROW(model->clone(), Error);
  EXPECT_THROW(nn::Sequential()->forward(ones({1})), Error);
}

TEST(Containers, ListAndDict) {
  const nn::ModuleList list(nn::Linear(1, 2), nn::Tanh());
  list->insert(0, nn::PReLU());
  const nn::ModuleDict dict;
  dict->insert("list", list->clone());
  EXPECT_EQ(keys_of(dict->state_dict()), (Names{"list.0.weight", "list.1.weight", "list.1.bias"}));
  EXPECT_THROW(list->at<nn::LinearImpl>(0), Error);
  EXPECT_THROW(list[3], Error);
  std::ostringstream text;
  text << nn::Sequential(nn::Linear(1, 2));
  EXPECT_EQ(text.str(), "Sequential(\n  (0): Linear(in_features=1, out_features=2, bias=True)\n)");
}

TEST(Containers, OfParameters) {
  const nn::ParameterList list(ones({1}, requires_grad()), zeros({2}));
  const nn::ParameterDict dict;
  dict->insert("gain", list[0]);
  EXPECT_EQ(keys_of(list->state_dict()), (Names{"0", "1"}));
  const auto twin = dict->clone();
  nn::init::zeros_(twin->as<nn::ParameterDict>()->get("gain"));
  EXPECT_EQ(twin->parameters()[0].item<float>(), 0);
  EXPECT_EQ(dict["gain"].item<float>(), 1);
  EXPECT_FALSE(list->clone()->named_parameters()["1"].requires_grad());
}

TEST(Layers, StartFromPyTorchsStream) {
  manual_seed(0);
  const nn::Linear layer(2, 1);
  EXPECT_TRUE(layer->weight.allclose(tensor({{-0.0053, 0.3793}}), 0, 1e-4));
  EXPECT_NEAR(layer->bias.item<float>(), -0.5820, 1e-4);
}

TEST(Layers, HonourTheirOptions) {
  const nn::Sequential model(
      nn::Conv2d(nn::Conv2dOptions(2, 4, {3, 2}).padding(kSame).padding_mode(kReflect).groups(2)),
      nn::BatchNorm2d(4), nn::MaxPool2d(2),
      nn::ConvTranspose2d(nn::ConvTranspose2dOptions(4, 3, 2).stride(2)), nn::Dropout2d(0.1),
      nn::AvgPool2d(nn::AvgPool2dOptions(3).stride(1)),
      nn::AdaptiveAvgPool2d(nn::AdaptiveAvgPool2dOptions({2, 3})), nn::Flatten(),
      nn::LayerNorm(nn::LayerNormOptions({18})), nn::GELU(), nn::Softmax(1));
  const Tensor output = model(randn({5, 2, 8, 6}));
  EXPECT_EQ(output.sizes(), IntArrayRef({5, 18}));
  EXPECT_TRUE(output.sum(1).allclose(ones({5})));

  const nn::Embedding table(nn::EmbeddingOptions(3, 2).padding_idx(-1));
  table(tensor({2, 0})).sum().backward();
  EXPECT_TRUE(table->weight.grad().sum(1).equal(tensor({2.0, 0.0, 0.0})));
  const nn::NLLLoss loss(nn::NLLLossOptions().weight(tensor({1.0, 3.0})).reduction(kSum));
  EXPECT_EQ(loss(-ones({2, 2}), tensor({0, 1})).item<float>(), 4);
  EXPECT_EQ(keys_of(loss->state_dict()), Names{"weight"});
}

template <class Optimizer, class Options>
void expect_exact_resumption(const Options& options) {
  const Net net;
  Optimizer optimizer(net->parameters(), options);
  train(net, optimizer, 2);
  std::stringstream net_file;
  std::stringstream optimizer_file;
  save(net, net_file);
  save(optimizer, optimizer_file);
  const std::string saved = fingerprint(net);
  train(net, optimizer, 2);

  Net resumed;
  Optimizer resumed_optimizer(resumed->parameters());
  load(resumed, net_file);
  load(resumed_optimizer, optimizer_file);
  train(resumed, resumed_optimizer, 2);
  EXPECT_NE(fingerprint(net), saved);
  EXPECT_EQ(fingerprint(resumed), fingerprint(net));
  EXPECT_EQ(fingerprint(resumed_optimizer), fingerprint(optimizer));
}

TEST(Optimizers, ResumeFromACheckpointWithTheSameBits) {
  expect_exact_resumption<optim::SGD>(optim::SGDOptions(0.1).momentum(0.9).nesterov(true));
  expect_exact_resumption<optim::Adam>(optim::AdamOptions(0.1).betas({0.5, 0.6}).amsgrad(true));
  expect_exact_resumption<optim::AdamW>(optim::AdamWOptions(0.1).weight_decay(0.5));
  expect_exact_resumption<optim::Adagrad>(optim::AdagradOptions(0.1).lr_decay(0.5));
}

TEST(Optimizers, GroupsHaveTheirOwnSettings) {
  const Tensor a = ones({1}, requires_grad());
  const Tensor b = ones({1}, requires_grad());
  optim::SGD optimizer({a}, 0.5);
  optimizer.add_param_group({{b}, std::make_unique<optim::SGDOptions>(0.25)});
  (a + b).backward();
  optimizer.step();
  optimizer.param_groups()[0].options().set_lr(0);
  optimizer.step();
  EXPECT_EQ(a.item<float>(), 0.5);
  EXPECT_EQ(b.item<float>(), 0.5);
  EXPECT_NEAR(nn::utils::clip_grad_norm_({a, b}, 1), std::sqrt(2), 1e-6);
  EXPECT_THROW(optimizer.add_param_group(std::vector{a}), Error);
  EXPECT_THROW(optim::Adam({a}, -1), Error);
}

TEST(Data, ShufflesAsPythonDoes) {
  manual_seed(0);
  const auto loader = data::make_data_loader(
      data::datasets::TensorDataset(arange(7)).map(data::transforms::Stack<data::TensorExample>()),
      data::DataLoaderOptions(3).drop_last(true));
  std::vector<Tensor> batches;
  for (auto& batch : *loader) batches.push_back(batch.data);
  // What PyTorch's DataLoader(range(7), 3, shuffle=True, drop_last=True) gives after that seed.
  EXPECT_TRUE(stack(batches).equal(tensor({{0, 4, 1}, {5, 2, 6}})));
}

TEST(Data, ReadsAndChecksIdxFiles) {
  using namespace std::string_literals;
  const auto root =
      std::filesystem::path(testing::TempDir()) / format("andon-idx-{}", Generator().seed());
  std::filesystem::create_directories(root);
  const auto write = [&](const char* name, const std::string& bytes) {
    std::ofstream(root / name, std::ios::binary) << bytes;
  };
  EXPECT_THROW(data::datasets::MNIST(root.string()), Error);
  const std::string images = "\0\0\x08\3\0\0\0\2\0\0\0\1\0\0\0\1\0\xff"s;
  write("train-images-idx3-ubyte", images);
  write("train-labels-idx1-ubyte", "\0\0\x08\1\0\0\0\2\7\3"s);
  const auto loader = data::make_data_loader<data::samplers::SequentialSampler>(
      data::datasets::MNIST(root.string())
          .map(data::transforms::Normalize<>(0.5, 0.25))
          .map(data::transforms::Stack<>()),
      8);
  const data::Example<> batch = *loader->begin();
  EXPECT_TRUE(batch.data.equal(tensor({-2.0, 2.0}).view({2, 1, 1, 1})));
  EXPECT_TRUE(batch.target.equal(tensor({7, 3})));
  write("train-images-idx3-ubyte", images.substr(0, images.size() - 1));
  EXPECT_THROW(data::datasets::MNIST(root.string()), Error);
  std::filesystem::remove_all(root);
}

}  // namespace
}  // namespace andon
