#include "models/settings.h"

#include <limits>

#include "base/error.h"

namespace khipu {
namespace {

using FloatLimits = std::numeric_limits<float>;

}  // namespace

bool Settings::has(std::string_view key) const {
  const MetadataValue* value = metadata_->value(whole(key));
  return value != nullptr && value->size() > 0;
}

int Settings::integer(std::string_view key, int lowest, int highest) const {
  const bool per_layer = is_array(key);
  if (per_layer && layers_ > 0) check_size(key, layers_);
  const int64_t value =
      per_layer ? metadata_->get_array<int64_t>(whole(key))[layer_] : metadata_->get<int64_t>(whole(key));
  if (value < lowest || value > highest) fail_damaged(key, fmt::format("from {} to {}", lowest, highest));
  return static_cast<int>(value);
}

double Settings::positive(std::string_view key) const {
  const auto value = metadata_->get<double>(whole(key));
  if (!(value >= FloatLimits::min() && value <= FloatLimits::max())) fail_damaged(key, "a positive number");
  return value;
}

double Settings::negative(std::string_view key) const {
  const auto value = metadata_->get<double>(whole(key));
  if (!(-value >= FloatLimits::min() && -value <= FloatLimits::max())) fail_damaged(key, "a negative number");
  return value;
}

double Settings::number_or(std::string_view key, double fallback) const {
  if (!has(key)) return fallback;
  const auto value = metadata_->get<double>(whole(key));
  if (!(value >= 0 && value <= FloatLimits::max())) fail_damaged(key, "zero or a positive number");
  return value;
}

bool Settings::truth_or(std::string_view key, bool fallback) const {
  const bool is_number = has(key) && metadata_->value(whole(key))->type() != ValueType::kBool;
  return is_number ? count_or_zero(key) != 0 : flag_or(key, fallback);
}

void Settings::check_size(std::string_view key, size_t size) const {
  if (!is_array(key) || metadata_->value(whole(key))->size() != size) {
    fail_damaged(key, fmt::format("an array of {} items", size));
  }
}

std::string Settings::value_text(std::string_view key) const {
  return has(key) ? metadata_->value(whole(key))->text() : "not set";
}

void Settings::fail_damaged(std::string_view key, std::string_view expected) const {
  fail("{}: {} is {}, but should be {}. Correct the value, or download the model again", source(), whole(key),
       value_text(key), expected);
}

void Settings::fail_unsupported(std::string_view key, std::string_view remedy) const {
  fail("{}: {} is {}, which is not supported. {}", source(), whole(key), value_text(key), remedy);
}

}  // namespace khipu
