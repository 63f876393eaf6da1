#include "cli/template_flags.h"

#include "chat/named_templates.h"
#include "chat/prompt.h"
#include "cli/text_file.h"
#include "jinja/json.h"
#include "models/model.h"
#include "tokenizer/tokenizer.h"

namespace khipu {

void add_template_flags(Flags& flags, TemplateChoice& choice) {
  using jinja::Value;
  flags.group("Chat template");
  flags.add_setter({"--chat-template", "TEXT", "Jinja text, or one of " + template_names(), "LLAMA_ARG_CHAT_TEMPLATE",
                    "the model's"},
                   [&choice](const std::string& text) {
                     choice.replacement = {"--chat-template", template_text(text)};
                   });
  flags.add_setter({"--chat-template-file", "FILE", "the same, from a file", "LLAMA_ARG_CHAT_TEMPLATE_FILE"},
                   [&choice](const std::string& path) {
                     if (path.ends_with(".json"))
                       fail("{} is JSON: save its \"chat_template\" as a file of its own", path);
                     // Jinja drops one last newline itself, and a second one counts.
                     choice.replacement = {path, template_text(read_text(path)) + "\n"};
                   });
  flags.add_setter(
      {"--chat-template-kwargs", "JSON", "an object of variables for the template", "LLAMA_ARG_CHAT_TEMPLATE_KWARGS"},
      [&choice](const std::string& text) {
        const Value given = from_json(text, jinja::Origin::kTemplate, "the value");
        for (const auto& [name, value] : given.entries()) set_entry(choice.variables, name, value);
      });
  flags.add_setter({"-rea,--reasoning", "on|off|auto", "sets the template's enable_thinking", "LLAMA_ARG_REASONING",
                    "auto, which is on"},
                   [&choice](const std::string& text) {
                     if (text == "auto") return;
                     set_entry(choice.variables, Value::string("enable_thinking"),
                               Value::boolean(parse_as<bool>(text)));
                   });
}

TemplateSource template_for(const Model& model, const Tokenizer& tokenizer, TemplateSource replacement) {
  // A model with an encoder was trained on single requests, not on chats.
  if (replacement.name.empty() && model.network().encoder && !model.metadata().has("tokenizer.chat_template")) {
    replacement = {
        "the template for single requests",
        "{% if messages[0].role == 'system' %}{{ messages[0].content }}\n\n{% endif %}{{ messages[-1].content }}"};
    if (tokenizer.adds_eos()) replacement.text += "{{ eos_token }}";
  }
  return select_template(model.metadata(), tokenizer, std::move(replacement));
}

}  // namespace khipu
