// Which chat template is used, and the variables that it gets.
#pragma once

#include "chat/chat_template.h"
#include "cli/flags.h"

namespace khipu {

struct TemplateChoice {
  TemplateSource replacement;  // without a name if the model's own is wanted
  jinja::Dict variables;
};

void add_template_flags(Flags& flags, TemplateChoice& choice);

}  // namespace khipu
