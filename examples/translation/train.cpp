// Trains a Transformer to translate English into Spanish. It ends with the same bits as train.py.
#include <andon/andon.h>

#include <charconv>
#include <chrono>
#include <cmath>
#include <cstdio>
#include <filesystem>

#include "corpus.h"

namespace {

namespace nn = andon::nn;
namespace F = nn::functional;
using andon::Tensor;

constexpr int64_t kHeads = 4;
constexpr int64_t kBatchSize = 32;
constexpr double kLearningRate = 2e-3;
constexpr double kWarmUpSteps = 100;
constexpr int64_t kSamples = 5;

/// Scores each next Spanish word, given an English sentence and the Spanish so far.
struct Translator : nn::Module {
  Translator(int64_t english_words, int64_t spanish_words, int64_t width, int64_t layers,
             double dropout)
      : english(register_module("english", nn::Embedding(english_words, width))),
        spanish(register_module("spanish", nn::Embedding(spanish_words, width))),
        positions(register_module("positions", nn::Embedding(kMaxWords + 2, width))),
        transformer(register_module(
            "transformer", nn::Transformer(nn::TransformerOptions(width, kHeads, layers, layers)
                                               .dim_feedforward(4 * width)
                                               .dropout(dropout)
                                               .batch_first(true)))),
        scores(register_module("scores", nn::Linear(width, spanish_words))) {}

  Tensor embed(const nn::Embedding& table, const Tensor& words) {
    return table(words) + positions(andon::arange(words.size(1)));
  }

  Tensor forward(const Tensor& source, const Tensor& target) {
    const Tensor padding = source == kPad;
    // The causal mask already hides the target's padding from every real word.
    const Tensor causal = nn::Transformer::Impl::generate_square_subsequent_mask(target.size(1));
    const Tensor src = embed(english, source);
    const Tensor tgt = embed(spanish, target);
    return scores(transformer->forward(src, tgt, /*src_mask=*/{}, causal, /*memory_mask=*/{},
                                       padding, /*tgt_key_padding_mask=*/{}, padding));
  }

  /// Takes the likeliest known word, again and again.
  std::vector<int64_t> translate(const Tensor& source) {
    const andon::NoGradGuard no_grad;
    std::vector<int64_t> words = {kStart};
    while (words.size() <= kMaxWords) {
      const Tensor next = forward(source.unsqueeze(0), andon::tensor(words).unsqueeze(0))[0][-1];
      next[kUnknown].fill_(-INFINITY);
      const auto word = next.argmax().item<int64_t>();
      if (word == kEnd) break;
      words.push_back(word);
    }
    return {words.begin() + 1, words.end()};
  }

  nn::Embedding english, spanish, positions;
  nn::Transformer transformer;
  nn::Linear scores;
};

struct Arguments {
  std::string pairs;
  std::string output = "output";
  int64_t steps = 3000;
  int64_t width = 128;
  int64_t layers = 2;
  double dropout = 0.1;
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
    const bool understood = (flag == "--pairs" && parse(value, arguments.pairs)) ||
                            (flag == "--output" && parse(value, arguments.output)) ||
                            (flag == "--steps" && parse(value, arguments.steps, 1)) ||
                            (flag == "--width" && parse(value, arguments.width, 1)) ||
                            (flag == "--layers" && parse(value, arguments.layers, 1)) ||
                            (flag == "--dropout" && parse(value, arguments.dropout, 0)) ||
                            (flag == "--seed" && parse(value, arguments.seed, INT64_MIN)) ||
                            (flag == "--threads" && parse(value, arguments.threads, 1));
    if (!understood) {
      throw std::invalid_argument(
          "usage: translation [--pairs FILE] [--output FOLDER] [--steps N] [--width N] "
          "[--layers N] [--dropout P] [--seed N] [--threads N]");
    }
  }
  return arguments;
}

/// Without the columns that hold only padding.
Tensor trimmed(const Tensor& sentences) {
  return sentences.slice(1, 0, (sentences != kPad).sum(1).max().item<int64_t>());
}

Tensor loss_of(Translator& model, const Tensor& source, const Tensor& padded_target) {
  const Tensor target = trimmed(padded_target);
  const Tensor scores = model.forward(trimmed(source), target.slice(1, 0, -1));
  return F::cross_entropy(scores.flatten(0, 1), target.slice(1, 1).flatten(),
                          F::CrossEntropyFuncOptions().ignore_index(kPad));
}

void show_progress(int64_t done, int64_t steps, double loss) {
  constexpr int kColumns = 40;
  const std::string bar(kColumns * done / steps, '#');
  const std::string count = andon::format("{}/{}", done, steps);
  std::fprintf(stderr, "\rtraining |%-*s| %s, loss %.3f%s", kColumns, bar.c_str(), count.c_str(),
               loss, done == steps ? "\n" : "");
}

/// Returns the loss at each step.
std::vector<double> train(Translator& model, const Tensor& source, const Tensor& target,
                          int64_t steps) {
  const std::vector<Tensor> parameters = model.parameters();
  andon::optim::AdamW optimizer(parameters, andon::optim::AdamWOptions(kLearningRate));
  std::vector<double> losses;
  std::vector<Tensor> batches;
  for (int64_t step = 0; step < steps; ++step) {
    if (batches.empty()) batches = andon::randperm(source.size(0)).split(kBatchSize);
    const Tensor batch = batches.back();
    batches.pop_back();
    const double rise = static_cast<double>(step + 1) / kWarmUpSteps;
    const double fall = 1 - static_cast<double>(step) / static_cast<double>(steps);
    optimizer.param_groups()[0].options().set_lr(kLearningRate * std::min(rise, fall));
    optimizer.zero_grad();
    const Tensor loss = loss_of(model, source.index({batch}), target.index({batch}));
    loss.backward();
    nn::utils::clip_grad_norm_(parameters, 1.0);
    optimizer.step();
    losses.push_back(loss.item<double>());
    show_progress(step + 1, steps, losses.back());
  }
  return losses;
}

double mean_loss(Translator& model, const Tensor& source, const Tensor& target) {
  const andon::NoGradGuard no_grad;
  std::vector<Tensor> losses;
  for (int64_t i = 0; i < source.size(0); i += kBatchSize) {
    losses.push_back(
        loss_of(model, source.slice(0, i, i + kBatchSize), target.slice(0, i, i + kBatchSize)));
  }
  return andon::stack(losses).mean().item<double>();
}

template <class Line>
void write_lines(const std::string& path, const std::vector<Line>& lines) {
  std::ofstream file(path);
  for (const Line& line : lines) file << std::fixed << line << '\n';
  if (!file.flush()) throw std::runtime_error("cannot write " + path);
}

void print_sentence(const char* label, const Sentence& words) {
  std::fputs(label, stdout);
  for (const std::string& word : words) std::printf(" %s", word.c_str());
  std::putchar('\n');
}

void run(const Arguments& arguments) {
  andon::set_num_threads(arguments.threads);
  const auto [training, test] = read_pairs(arguments.pairs);
  const Vocabulary english(training.english);
  const Vocabulary spanish(training.spanish);
  const Tensor source = english.encode(training.english);
  const Tensor target = spanish.encode(training.spanish);
  const Tensor test_source = english.encode(test.english);
  const std::string& output = arguments.output;
  std::filesystem::create_directories(output);
  std::printf("training pairs: %zu\n", training.english.size());

  andon::manual_seed(arguments.seed);
  Translator model(english.size(), spanish.size(), arguments.width, arguments.layers,
                   arguments.dropout);
  const auto start = std::chrono::steady_clock::now();
  const std::vector<double> losses = train(model, source, target, arguments.steps);
  const std::chrono::duration<double> seconds = std::chrono::steady_clock::now() - start;
  andon::save(model, output + "/translation.pt");
  write_lines(output + "/english.txt", english.words);
  write_lines(output + "/spanish.txt", spanish.words);
  write_lines(output + "/losses.txt", losses);

  model.eval();
  std::printf("training time:  %.1f s (threads: %d)\n", seconds.count(), arguments.threads);
  std::printf("test loss:      %.3f\n",
              mean_loss(model, test_source, spanish.encode(test.spanish)));
  std::printf("fingerprint:    %s\n", andon::fingerprint(model).c_str());
  const int64_t count = test_source.size(0);
  for (int64_t i = 0; i < count; i += (count + kSamples - 1) / kSamples) {
    Sentence translation;
    for (const int64_t word : model.translate(test_source[i])) {
      translation.push_back(spanish.words[word]);
    }
    print_sentence("\nEnglish:  ", test.english[i]);
    print_sentence("reference:", test.spanish[i]);
    print_sentence("model:    ", translation);
  }
  std::printf("\nsaved translation.pt, the two vocabularies and the losses in %s\n",
              output.c_str());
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
