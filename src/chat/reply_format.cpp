#include "chat/reply_format.h"

namespace khipu {

bool ReplyFormat::is_open_after(const jinja::Text& prompt) const {
  const std::string_view text = std::string_view(prompt.bytes()).substr(0, prompt.bytes().find_last_not_of(" \n") + 1);
  return !reasoning_open.empty() && text.ends_with(reasoning_open) &&
         prompt.origin_at(text.size() - 1) == jinja::Origin::kTemplate;
}

bool ReplyFormat::uses(std::string_view spelling) const {
  if (has_channels && spelling == "<|constrain|>") return true;
  return (calls && calls->uses(spelling)) || reasoning_open.find(spelling) != std::string::npos ||
         reasoning_close.find(spelling) != std::string::npos;
}

ReplyFormat recognise_reply_format(std::string_view template_text) {
  const auto spells = [&](std::string_view marker) { return template_text.find(marker) != std::string_view::npos; };
  if (spells("<|channel|>")) {
    const std::string answer = "<|channel|>final<|message|>";
    return {"<|channel|>analysis<|message|>", "<|end|><|start|>assistant" + answer, answer, true};
  }
  for (const ReplyFormat& format : {ReplyFormat{"<|channel>thought", "<channel|>"},
                                    {"<seed:think>", "</seed:think>"},
                                    {"<mm:think>", "</mm:think>"},
                                    {"[THINK]", "[/THINK]"},
                                    {"<think>", "</think>"}}) {
    if (spells(format.reasoning_open) || spells(format.reasoning_close)) return format;
  }
  return {};
}

}  // namespace khipu
