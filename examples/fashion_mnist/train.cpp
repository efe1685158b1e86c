// Trains a convolutional network on Fashion-MNIST. It ends with the same bits as train.py.
#include <andon/andon.h>

#include <charconv>
#include <chrono>
#include <cstdio>
#include <filesystem>

#include "dataset.h"
#include "picture.h"

namespace {

namespace nn = andon::nn;
namespace F = nn::functional;
using andon::Tensor;

constexpr int64_t kBatchSize = 128;
constexpr double kLearningRate = 2e-3;

/// Gives ten class scores for each 1×28×28 image.
struct Net : nn::Module {
  Tensor forward(Tensor x) {
    x = andon::max_pool2d(andon::relu(norm1(conv1(x))), 2);
    x = andon::max_pool2d(andon::relu(norm2(conv2(x))), 2);
    x = dropout(x.flatten(1));
    return scores(andon::relu(hidden(x)));
  }

  static nn::Conv2d conv3x3(int64_t in, int64_t out) {
    return nn::Conv2d(nn::Conv2dOptions(in, out, 3).padding(1).bias(false));
  }

  nn::Conv2d conv1 = register_module("conv1", conv3x3(1, 32));
  nn::BatchNorm2d norm1 = register_module("norm1", nn::BatchNorm2d(32));
  nn::Conv2d conv2 = register_module("conv2", conv3x3(32, 64));
  nn::BatchNorm2d norm2 = register_module("norm2", nn::BatchNorm2d(64));
  nn::Dropout dropout = register_module("dropout", nn::Dropout(0.25));
  nn::Linear hidden = register_module("hidden", nn::Linear(64 * 7 * 7, 128));
  nn::Linear scores = register_module("scores", nn::Linear(128, 10));
};

struct Arguments {
  std::string data = "/usr/share/datasets/fashion-mnist";
  std::string output = "output";
  int64_t epochs = 2;
  int64_t limit = INT64_MAX;
  int64_t seed = 0;
  int threads = andon::get_num_threads();
};

template <class Number>
bool parse(std::string_view text, Number& number, int64_t least) {
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  return error == std::errc() && end == text.data() + text.size() && number >= least;
}

bool parse(std::string_view text, std::string& path) { return !(path = text).empty(); }

Arguments parse_arguments(const std::vector<std::string_view>& words) {
  Arguments arguments;
  for (size_t i = 0; i < words.size(); i += 2) {
    const std::string_view flag = words[i];
    const std::string_view value = i + 1 < words.size() ? words[i + 1] : "";
    const bool understood = (flag == "--data" && parse(value, arguments.data)) ||
                            (flag == "--output" && parse(value, arguments.output)) ||
                            (flag == "--epochs" && parse(value, arguments.epochs, 1)) ||
                            (flag == "--limit" && parse(value, arguments.limit, 1)) ||
                            (flag == "--seed" && parse(value, arguments.seed, INT64_MIN)) ||
                            (flag == "--threads" && parse(value, arguments.threads, 1));
    if (!understood) {
      throw std::invalid_argument(
          "usage: fashion_mnist [--data FOLDER] [--output FOLDER] [--epochs N] [--limit N] "
          "[--seed N] [--threads N]");
    }
  }
  return arguments;
}

/// Returns the loss at each step.
std::vector<double> train(Net& model, const Split& data, int64_t epochs) {
  andon::optim::AdamW optimizer(model.parameters(), andon::optim::AdamWOptions(kLearningRate));
  const int64_t steps = epochs * ((data.size() + kBatchSize - 1) / kBatchSize);
  std::vector<double> losses;
  model.train();
  for (int64_t epoch = 1; epoch <= epochs; ++epoch) {
    for (const Tensor& batch : andon::randperm(data.size()).split(kBatchSize)) {
      const double progress = static_cast<double>(losses.size()) / static_cast<double>(steps);
      optimizer.param_groups()[0].options().set_lr(kLearningRate * (1 - progress));
      optimizer.zero_grad();
      const Tensor images = data.images.index({batch}).to(andon::kFloat32) / 255;
      const Tensor loss = F::cross_entropy(model.forward(images), data.labels.index({batch}));
      loss.backward();
      optimizer.step();
      losses.push_back(loss.item<double>());
      const std::string place =
          andon::format("epoch {}/{}, step {}/{}", epoch, epochs, losses.size(), steps);
      std::fprintf(stderr, "\r%s, loss %.3f", place.c_str(), losses.back());
    }
    std::fputc('\n', stderr);
  }
  return losses;
}

Tensor predict(Net& model, const Tensor& images) {
  const andon::NoGradGuard no_grad;
  model.eval();
  std::vector<Tensor> classes;
  for (const Tensor& batch : images.split(kBatchSize)) {
    classes.push_back(model.forward(batch.to(andon::kFloat32) / 255).argmax(1));
  }
  return andon::cat(classes);
}

void run(const Arguments& arguments) {
  andon::set_num_threads(arguments.threads);
  const Split training(arguments.data, "train", arguments.limit);
  const Split test(arguments.data, "t10k", arguments.limit);
  std::filesystem::create_directories(arguments.output);

  andon::manual_seed(arguments.seed);
  Net model;
  const auto start = std::chrono::steady_clock::now();
  const std::vector<double> losses = train(model, training, arguments.epochs);
  const std::chrono::duration<double> seconds = std::chrono::steady_clock::now() - start;
  const Tensor predictions = predict(model, test.images);
  const double accuracy =
      (predictions == test.labels).sum().item<double>() / static_cast<double>(test.size());

  std::printf("training time: %.1f s (threads: %d)\n", seconds.count(), arguments.threads);
  std::printf("test accuracy: %.2f%%\n", 100 * accuracy);
  std::printf("fingerprint:   %s\n", andon::fingerprint(model).c_str());

  const std::string stem = arguments.output + "/fashion_mnist";
  andon::save(model, stem + ".pt");
  Picture picture(stem + ".svg");
  picture.draw_losses(losses);
  picture.draw_predictions(test, predictions);
  picture.finish();
  std::printf("saved %s.pt and %s.svg\n", stem.c_str(), stem.c_str());
}

}  // namespace

int main(int argc, char** argv) {
  try {
    run(parse_arguments({argv + 1, argv + argc}));
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
}
