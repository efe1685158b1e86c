// Draws the loss curve and some predictions, as SVG.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <fstream>
#include <numeric>
#include <stdexcept>
#include <string>
#include <vector>

#include "dataset.h"

class Picture {
 public:
  explicit Picture(const std::string& path) : path_(path), out_(path) {
    out_ << R"(<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 1200 500")"
         << R"( font-family="sans-serif" font-size="13" text-anchor="middle">)"
         << R"(<rect width="1200" height="500" fill="white"/>)" << '\n';
  }

  void draw_losses(const std::vector<double>& losses) {
    constexpr double kLeft = 60, kWidth = 510, kBottom = 450, kHeight = 400, kTick = 0.5;
    const double top = std::clamp(std::ceil(losses.front() / kTick), 1.0, 20.0) * kTick;
    const auto y_of = [&](double loss) { return kBottom - kHeight * std::min(loss / top, 1.0); };
    title(kLeft + kWidth / 2, "Training loss");
    for (int tick = 0; tick * kTick <= top; ++tick) {
      const double y = y_of(tick * kTick);
      out_ << andon::format(R"(<path d="M{} {}h{}" stroke="#e5e7eb"/>)", kLeft, y, kWidth);
      text(kLeft - 22, y + 4, andon::format("{}", tick * kTick));
    }
    text(kLeft, kBottom + 22, "1");
    text(kLeft + kWidth / 2, kBottom + 22, "step");
    text(kLeft + kWidth, kBottom + 22, std::to_string(losses.size()));

    const auto steps = static_cast<int64_t>(losses.size());
    const auto curve = [&](int64_t window, const char* style) {
      out_ << R"(<polyline fill="none" stroke="#2563eb" )" << style << R"( points=")";
      for (int64_t step = 1; step <= steps; ++step) {
        const int64_t count = std::min(step, window);
        const double sum = std::reduce(losses.begin() + step - count, losses.begin() + step);
        out_ << kLeft + kWidth * static_cast<double>(step) / static_cast<double>(steps) << ','
             << y_of(sum / static_cast<double>(count)) << ' ';
      }
      out_ << "\"/>\n";
    };
    curve(1, R"(opacity="0.25")");
    curve(std::max<int64_t>(1, steps / 30), R"(stroke-width="2.5")");
  }

  void draw_predictions(const Split& test, const andon::Tensor& predictions) {
    constexpr int kRows = 4, kColumns = 6;
    constexpr std::array kClasses = {"T-shirt", "trousers", "pullover", "dress", "coat",
                                     "sandal",  "shirt",    "sneaker",  "bag",   "ankle boot"};
    title(900, "Predictions");
    for (int i = 0; i < kRows * kColumns && i < test.size(); ++i) {
      const int x = 630 + 94 * (i % kColumns);
      const int y = 50 + 112 * (i / kColumns);
      image(x, y, test.images[i][0]);
      const char* predicted = kClasses.at(predictions[i].item<int64_t>());
      const char* actual = kClasses.at(test.labels[i].item<int64_t>());
      text(x + 35, y + 85, predicted, predicted == actual ? kGrey : kRed);
      if (predicted != actual) text(x + 35, y + 100, andon::format("(is {})", actual), kRed);
    }
  }

  void finish() {
    if (!(out_ << "</svg>\n").flush()) throw std::runtime_error("cannot write " + path_);
  }

 private:
  static constexpr const char* kGrey = "#374151";
  static constexpr const char* kRed = "#dc2626";

  void text(double x, double y, const std::string& words, const char* colour = kGrey) {
    out_ << andon::format(R"(<text x="{}" y="{}" fill="{}">{}</text>)", x, y, colour, words);
  }

  void title(double x, const std::string& words) {
    text(x, 28, R"(<tspan font-size="17" font-weight="bold">)" + words + "</tspan>");
  }

  void image(int x, int y, const andon::Tensor& pixels) {
    const auto ink = pixels.accessor<uint8_t, 2>();
    out_ << andon::format(R"svg(<g transform="translate({} {}) scale(2.5)")svg", x, y)
         << R"( shape-rendering="crispEdges">)";
    for (int64_t row = 0; row < ink.size(0); ++row) {
      for (int64_t column = 0; column < ink.size(1); ++column) {
        if (ink[row][column] == 0) continue;
        out_ << "<path d=\"M" << column << ' ' << row << R"(h1v1h-1z" opacity=")"
             << ink[row][column] / 255.0 << "\"/>";
      }
    }
    out_ << "</g>\n";
  }

  std::string path_;
  std::ofstream out_;
};
