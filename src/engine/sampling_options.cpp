#include "engine/sampling_options.h"

#include <algorithm>
#include <cctype>
#include <cmath>

#include "base/error.h"
#include "base/log.h"
#include "formats/metadata.h"

namespace khipu {
namespace {

constexpr std::string_view kLetters = "edskypmxti";  // in the order of SamplerStage

struct StageName {
  std::string_view name;  // without `_` and `-`
  char letter;
};

constexpr StageName kNames[] = {{"penalties", 'e'},   {"dry", 'd'},     {"topnsigma", 's'}, {"topk", 'k'},
                                {"typp", 'y'},        {"typ", 'y'},     {"typical", 'y'},   {"typicalp", 'y'},
                                {"topp", 'p'},        {"nucleus", 'p'}, {"minp", 'm'},      {"xtc", 'x'},
                                {"temperature", 't'}, {"temp", 't'},    {"infill", 'i'}};

char stage_letter(std::string_view name) {
  std::string bare;
  for (const unsigned char letter : name) {
    if (letter != '_' && letter != '-') bare += static_cast<char>(std::tolower(letter));
  }
  for (const StageName& known : kNames) {
    if (known.name == bare) return known.letter;
  }
  fail(
      "unknown sampler \"{:.40}\": the samplers are penalties, dry, top_n_sigma, top_k, typ_p, top_p, min_p, xtc, "
      "temperature and infill",
      name);
}

// A publisher's advice is no reason to refuse the model, so a bad value only warns.
template <class Read>
void read_advice(const Metadata& metadata, std::string_view name, const Read& read) {
  const std::string key = fmt::format("general.sampling.{}", name);
  try {
    if (metadata.has(key)) read(key);
  } catch (const Error& error) {
    log_warning("{} is ignored: {}", key, error.what());
  }
}

}  // namespace

std::vector<SamplerStage> parse_stage_letters(std::string_view letters) {
  std::vector<SamplerStage> stages;
  for (const char letter : letters) {
    const size_t index = kLetters.find(letter);
    if (index == std::string_view::npos) fail("expected letters from {}, found \"{:.40}\"", kLetters, letters);
    stages.push_back(static_cast<SamplerStage>(index));
  }
  return stages;
}

std::string_view stage_name(SamplerStage stage) {
  constexpr std::string_view kUsualNames[] = {"penalties", "dry",   "top_n_sigma", "top_k",       "typ_p",
                                              "top_p",     "min_p", "xtc",         "temperature", "infill"};
  return kUsualNames[static_cast<size_t>(stage)];
}

std::vector<SamplerStage> parse_stage_names(std::string_view names) {
  std::string letters;
  for (size_t begin = 0; begin < names.size();) {
    const size_t end = std::min(names.find_first_of(";, ", begin), names.size());
    if (end > begin) letters += stage_letter(names.substr(begin, end - begin));
    begin = end + 1;
  }
  return parse_stage_letters(letters);
}

SamplingOptions model_sampling_defaults(const Metadata& metadata) {
  SamplingOptions options;
  const auto read = [&](std::string_view name, auto& target, double lowest, double highest = 1e9) {
    read_advice(metadata, name, [&](const std::string& key) {
      const auto value = metadata.get<double>(key);
      if (!(value >= lowest && value <= highest)) fail("{} is out of range", value);
      target = static_cast<std::remove_reference_t<decltype(target)>>(value);
    });
  };
  read("temp", options.temperature, -1);
  read("top_k", options.top_k, -1);
  read("top_p", options.top_p, 0);
  read("min_p", options.min_p, 0, 1);
  read("xtc_probability", options.xtc_probability, 0, 1);
  read("xtc_threshold", options.xtc_threshold, 0, 1);
  read("penalty_last_n", options.repeat_last_n, -1);
  read("penalty_repeat", options.repeat_penalty, 1e-9);
  read("mirostat", options.mirostat, 0, 2);
  read("mirostat_tau", options.mirostat_tau, 0);
  read("mirostat_eta", options.mirostat_eta, 0);
  read_advice(metadata, "sequence",
              [&](const std::string& key) { options.stages = parse_stage_names(metadata.get<std::string_view>(key)); });
  for (const Token token : metadata.get_array_or_empty<int32_t>("tokenizer.ggml.suppress_tokens")) {
    options.logit_bias.push_back({token, -INFINITY});
  }
  return options;
}

}  // namespace khipu
