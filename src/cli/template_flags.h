// Which chat template is used, and the variables that it gets.
#pragma once

#include "chat/chat_template.h"
#include "cli/flags.h"

namespace khipu {

class Model;
class Tokenizer;

struct TemplateChoice {
  TemplateSource replacement;  // without a name if the model's own is wanted
  jinja::Dict variables;
};

void add_template_flags(Flags& flags, TemplateChoice& choice);

// `replacement` if it has a name, and else the one that suits the model.
TemplateSource template_for(const Model& model, const Tokenizer& tokenizer, TemplateSource replacement);

}  // namespace khipu
