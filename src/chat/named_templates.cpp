#include "chat/named_templates.h"

#include <fmt/core.h>

namespace khipu {
namespace {

// In a pattern, `@` is the message's role, `%` its text, and `&` its text without the blanks around it.
struct Format {
  std::string_view name;
  std::string_view cue;  // what opens the reply
  std::string_view user;
  std::string_view assistant = user;
  std::string_view system = user;  // if empty, system text opens the next user message
  std::string_view start;
  std::string_view unprinted;  // markers of the model's replies, by which their format is recognised
};

constexpr Format kFormats[] = {
    {"chatglm4", "<|assistant|>\n", "<|@|>\n%", "<|@|>\n%", "<|@|>\n%", "[gMASK]<sop>"},
    {"chatml", "<|im_start|>assistant\n", "<|im_start|>@\n%<|im_end|>\n"},
    {"command-r", "<|START_OF_TURN_TOKEN|><|CHATBOT_TOKEN|>",
     "<|START_OF_TURN_TOKEN|><|USER_TOKEN|>&<|END_OF_TURN_TOKEN|>",
     "<|START_OF_TURN_TOKEN|><|CHATBOT_TOKEN|>&<|END_OF_TURN_TOKEN|>",
     "<|START_OF_TURN_TOKEN|><|SYSTEM_TOKEN|>&<|END_OF_TURN_TOKEN|>"},
    {"deepseek", "### Response:\n", "### Instruction:\n%\n", "### Response:\n%\n<|EOT|>\n", "%"},
    {"deepseek2", "Assistant:", "User: %\n\n", "Assistant: %<｜end▁of▁sentence｜>", "%\n\n"},
    {"deepseek3", "<｜Assistant｜>", "<｜User｜>%", "<｜Assistant｜>%<｜end▁of▁sentence｜>", "%\n\n"},
    {"falcon3", "<|assistant|>\n", "<|@|>\n%\n"},
    {"gemma", "<start_of_turn>model\n", "<start_of_turn>@\n&<end_of_turn>\n", "<start_of_turn>model\n&<end_of_turn>\n",
     ""},
    {"gpt-oss", "<|start|>assistant", "<|start|>@<|message|>%<|end|>", "<|start|>@<|message|>%<|return|>",
     "<|start|>@<|message|>%<|end|>", "", "<|channel|>"},
    {"granite", "<|start_of_role|>assistant<|end_of_role|>", "<|start_of_role|>@<|end_of_role|>%<|end_of_text|>\n"},
    {"hunyuan-dense", "<｜hy_Assistant｜>", "<｜hy_User｜>%", "<｜hy_Assistant｜>%<｜hy_place▁holder▁no▁2｜>",
     "%<｜hy_place▁holder▁no▁3｜>", "", "<think>"},
    {"kimi-k2", "<|im_assistant|>assistant<|im_middle|>", "<|im_@|>@<|im_middle|>%<|im_end|>"},
    {"llama2", "", "% [/INST]", "%</s>[INST] ", "%\n", "[INST] "},
    {"llama2-sys", "", "% [/INST]", "%</s>[INST] ", "<<SYS>>\n%\n<</SYS>>\n\n", "[INST] "},
    {"llama2-sys-bos", "", "% [/INST]", "%</s><s>[INST] ", "<<SYS>>\n%\n<</SYS>>\n\n", "[INST] "},
    {"llama2-sys-strip", "", "& [/INST]", "&</s>[INST] ", "<<SYS>>\n&\n<</SYS>>\n\n", "[INST] "},
    {"llama3", "<|start_header_id|>assistant<|end_header_id|>\n\n",
     "<|start_header_id|>@<|end_header_id|>\n\n&<|eot_id|>"},
    {"llama4", "<|header_start|>assistant<|header_end|>\n\n", "<|header_start|>@<|header_end|>\n\n&<|eot|>"},
    {"mistral-v1", "", "% [/INST]", " %</s> [INST] ", "%\n\n", " [INST] "},
    {"mistral-v3", "", "%[/INST]", " &</s>[INST] ", "%\n\n", "[INST] "},
    {"mistral-v3-tekken", "", "%[/INST]", "%</s>[INST]", "%\n\n", "[INST]"},
    {"mistral-v7", "", "[INST] %[/INST]", " %</s>", "[SYSTEM_PROMPT] %[/SYSTEM_PROMPT]"},
    {"mistral-v7-tekken", "", "[INST]%[/INST]", "%</s>", "[SYSTEM_PROMPT]%[/SYSTEM_PROMPT]"},
    {"openchat", "GPT4 Correct Assistant:", "GPT4 Correct User: %<|end_of_turn|>",
     "GPT4 Correct Assistant: %<|end_of_turn|>", "%<|end_of_turn|>"},
    {"phi3", "<|assistant|>\n", "<|@|>\n%<|end|>\n"},
    {"phi4", "<|im_start|>assistant<|im_sep|>", "<|im_start|>@<|im_sep|>%<|im_end|>"},
    {"seed_oss", "<seed:bos>assistant\n", "<seed:bos>@\n%<seed:eos>", "<seed:bos>@\n&<seed:eos>",
     "<seed:bos>@\n%<seed:eos>", "", "<seed:think>"},
    {"vicuna", "ASSISTANT:", "USER: %\n", "ASSISTANT: %</s>\n", "%\n\n"},
    {"vicuna-orca", "ASSISTANT:", "USER: %\n", "ASSISTANT: %</s>\n", "SYSTEM: %\n"},
    {"zephyr", "<|assistant|>\n", "<|@|>\n%<|endoftext|>\n"},
};

// As an expression, because blanks beside a tag would be trimmed.
std::string printed(std::string_view pattern) {
  std::string text = "{{ '";
  for (const char letter : pattern) {
    if (letter == '@') {
      text += "' ~ message.role ~ '";
    } else if (letter == '%' || letter == '&') {
      text += fmt::format("' ~ message.content{} ~ '", letter == '&' ? " | trim" : "");
    } else {
      text += letter;
    }
  }
  return text + "' }}";
}

std::string jinja_of(const Format& format) {
  const std::string comment = format.unprinted.empty() ? "" : fmt::format("{{# {} #}}", format.unprinted);
  return comment + printed(format.start) + "{% for message in messages %}" +     //
         "{% if message.role == 'system' %}" + printed(format.system) +          //
         "{% elif message.role == 'assistant' %}" + printed(format.assistant) +  //
         "{% else %}" + printed(format.user) + "{% endif %}{% endfor %}" +       //
         "{% if add_generation_prompt %}" + printed(format.cue) + "{% endif %}";
}

}  // namespace

std::optional<std::string> named_template(std::string_view name) {
  for (const Format& format : kFormats) {
    if (format.name == name) return jinja_of(format);
  }
  return std::nullopt;
}

std::string template_names() {
  std::string names;
  for (const Format& format : kFormats) names += fmt::format("{}{}", names.empty() ? "" : ", ", format.name);
  return names;
}

}  // namespace khipu
