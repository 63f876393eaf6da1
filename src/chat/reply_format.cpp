#include "chat/reply_format.h"

#include <algorithm>

namespace khipu {

bool ReplyFormat::ends_prompt(std::string_view marker, const jinja::Text& prompt) {
  const std::string_view text = std::string_view(prompt.bytes()).substr(0, prompt.bytes().find_last_not_of(" \n") + 1);
  return !marker.empty() && text.ends_with(marker) && prompt.origin_at(text.size() - 1) == jinja::Origin::kTemplate;
}

std::vector<std::string_view> ReplyFormat::markers() const {
  std::vector<std::string_view> all = calls ? calls->markers() : std::vector<std::string_view>();
  all.insert(all.end(), {reasoning_open, reasoning_close, answer_open, answer_close});
  if (has_channels) all.emplace_back("<|constrain|>");
  return all;
}

bool ReplyFormat::uses(std::string_view spelling) const {
  return std::ranges::any_of(markers(), [&](std::string_view marker) { return marker.find(spelling) != marker.npos; });
}

ReplyFormat recognise_reply_format(std::string_view template_text) {
  const auto spells = [&](std::string_view marker) { return template_text.find(marker) != std::string_view::npos; };
  if (spells("<|channel|>")) {
    return {"<|channel|>analysis<|message|>", "<|end|><|start|>assistant", "<|channel|>final<|message|>", "", true};
  }
  if (spells("<|think|>") && spells("<|begin|>")) {
    return {"<|think|>", "<|end|><|begin|>assistant", "<|content|>", "<|end|>"};
  }
  if (spells("<|START_TEXT|>")) return {"<|START_THINKING|>", "<|END_THINKING|>", "<|START_TEXT|>", "<|END_TEXT|>"};
  for (const ReplyFormat& format :
       {ReplyFormat{"<|channel>thought", "<channel|>"},
        {"<|START_THINKING|>", "<|END_THINKING|>", "<|START_RESPONSE|>", "<|END_RESPONSE|>"},
        {"Here are my reasoning steps:", "[BEGIN FINAL RESPONSE]", "", "[END FINAL RESPONSE]"},
        {"<|inner_prefix|>", "<|inner_suffix|>"},
        {"<seed:think>", "</seed:think>"},
        {"<mm:think>", "</mm:think>"},
        {"[THINK]", "[/THINK]"},
        {"<think>", "</think>"}}) {
    if (spells(format.reasoning_open) || spells(format.reasoning_close)) return format;
  }
  return {};
}

}  // namespace khipu
