// Reads pairs of sentences, and turns them into numbers. corpus.py does exactly the same.
#pragma once

#include <andon/andon.h>

#include <algorithm>
#include <cstdio>
#include <fstream>
#include <sstream>
#include <stdexcept>
#include <string>
#include <unordered_map>
#include <vector>

constexpr int64_t kPad = 0, kStart = 1, kEnd = 2, kUnknown = 3;
/// The most words in a sentence. Longer ones are left out.
constexpr size_t kMaxWords = 30;
constexpr size_t kVocabularySize = 6000;

using Sentence = std::vector<std::string>;
using Rows = std::vector<std::pair<std::string, std::string>>;

/// Runs of letters and digits, and single marks of punctuation, in lower case. `text` is UTF-8.
inline Sentence words_of(std::string_view text) {
  Sentence words;
  bool is_in_word = false;
  while (!text.empty()) {
    const auto lead = static_cast<unsigned char>(text[0]);
    std::string letter(text.substr(0, lead < 0xC0 ? 1 : lead < 0xE0 ? 2 : lead < 0xF0 ? 3 : 4));
    text.remove_prefix(letter.size());
    // UTF-8 sorts as its code points do.
    const auto is_in = [&](const char* first, const char* last) {
      return letter >= first && letter <= last;
    };
    if (is_in("A", "Z") || (is_in("À", "Þ") && letter != "×")) letter.back() += 'a' - 'A';
    const bool is_letter =
        is_in("0", "9") || is_in("a", "z") || (letter >= "À" && !is_in("\u2000", "\u206F"));
    if (is_letter && is_in_word) {
      words.back() += letter;
    } else if (letter > " " && letter != "\u00A0") {
      words.push_back(letter);
    }
    is_in_word = is_letter;
  }
  return words;
}

/// Notes and titles are not part of a verse; of the other elements only the tags go.
inline std::string without_markup(std::string_view line) {
  std::string text;
  for (size_t open = 0; (open = line.find('<')) != std::string_view::npos;) {
    text.append(line.substr(0, open)).push_back(' ');
    line.remove_prefix(open);
    const std::string name(line.substr(1, line.find_first_of(" >") - 1));
    const bool is_aside = name == "note" || name == "title";
    size_t last_tag = is_aside ? line.find(andon::format("</{}>", name)) : 0;
    if (last_tag == std::string_view::npos) last_tag = 0;
    line.remove_prefix(std::min(line.find('>', last_tag), line.size() - 1) + 1);
  }
  return text.append(line);
}

/// The reference and the text of each verse.
inline Rows read_bible(const std::string& module) {
  std::stringstream lines;
  std::FILE* pipe = popen(("mod2imp " + module + " 2>/dev/null").c_str(), "r");
  char buffer[4096];
  while (pipe != nullptr && std::fgets(buffer, sizeof(buffer), pipe) != nullptr) lines << buffer;
  if (pipe == nullptr || pclose(pipe) != 0) {
    throw std::runtime_error(
        "cannot run mod2imp " + module +
        "\nInstall libsword-utils, sword-text-web and sword-text-sparv, or pass --pairs.");
  }
  Rows verses;
  for (std::string line; std::getline(lines, line);) {
    if (line.starts_with("$$$")) {
      verses.emplace_back(line, "");
    } else if (!verses.empty() && !verses.back().first.ends_with(":0")) {  // Not an introduction.
      verses.back().second += " " + without_markup(line);
    }
  }
  return verses;
}

inline Rows read_verses() {
  const Rows english = read_bible("engWEB2015eb");
  const Rows listed = read_bible("spaRV1909eb");
  std::unordered_map<std::string, std::string> spanish(listed.begin(), listed.end());
  Rows rows;
  rows.reserve(english.size());
  for (const auto& [reference, text] : english) rows.emplace_back(text, spanish[reference]);
  return rows;
}

/// Each line has the English, a tab and the Spanish. Further columns are ignored.
inline Rows read_table(const std::string& path) {
  std::ifstream file(path);
  if (!file) throw std::runtime_error("cannot read " + path);
  Rows rows;
  int64_t number = 1;
  for (std::string line; std::getline(file, line); ++number) {
    if (const size_t tab = line.find('\t'); tab != std::string::npos) {
      const std::string rest = line.substr(tab + 1);
      rows.emplace_back(line.substr(0, tab), rest.substr(0, rest.find('\t')));
    } else if (!words_of(line).empty()) {
      throw std::runtime_error(
          andon::format("{}, line {}: expected English, a tab and Spanish", path, number));
    }
  }
  return rows;
}

struct Pairs {
  std::vector<Sentence> english;
  std::vector<Sentence> spanish;
};

/// The pairs to train on, and one in a hundred to test on. Without a `table`, they are verses.
inline std::pair<Pairs, Pairs> read_pairs(const std::string& table) {
  const auto fits = [](const Sentence& words) {
    return !words.empty() && words.size() <= kMaxWords;
  };
  Pairs training;
  Pairs test;
  int64_t count = 0;
  for (const auto& row : table.empty() ? read_verses() : read_table(table)) {
    Sentence english = words_of(row.first);
    Sentence spanish = words_of(row.second);
    if (!fits(english) || !fits(spanish)) continue;
    Pairs& pairs = count++ % 100 == 0 ? test : training;
    pairs.english.push_back(std::move(english));
    pairs.spanish.push_back(std::move(spanish));
  }
  if (count < 2) {
    throw std::runtime_error(
        andon::format("needs at least 2 pairs of 1 to {} words, got {}", kMaxWords, count));
  }
  return {std::move(training), std::move(test)};
}

/// Numbers the commonest words. Equally common ones keep the order in which they appear.
struct Vocabulary {
  explicit Vocabulary(const std::vector<Sentence>& sentences) {
    std::unordered_map<std::string, int64_t> counts;
    for (const Sentence& sentence : sentences) {
      for (const std::string& word : sentence) {
        if (counts[word]++ == 0) words.push_back(word);
      }
    }
    std::stable_sort(words.begin() + kUnknown + 1, words.end(),
                     [&](const auto& a, const auto& b) { return counts[a] > counts[b]; });
    words.resize(std::min(words.size(), kVocabularySize));
    for (int64_t number = 0; const std::string& word : words) numbers[word] = number++;
  }

  int64_t size() const { return std::ssize(words); }

  /// A row for each: start, the words, end, and padding up to the longest possible length.
  andon::Tensor encode(const std::vector<Sentence>& sentences) const {
    std::vector<int64_t> rows;
    for (const Sentence& sentence : sentences) {
      rows.push_back(kStart);
      for (const std::string& word : sentence) {
        rows.push_back(numbers.contains(word) ? numbers.at(word) : kUnknown);
      }
      rows.push_back(kEnd);
      rows.insert(rows.end(), kMaxWords - sentence.size(), kPad);
    }
    return andon::tensor(rows).view({-1, kMaxWords + 2});
  }

  std::vector<std::string> words = {"<pad>", "<start>", "<end>", "<unknown>"};
  std::unordered_map<std::string, int64_t> numbers;
};
