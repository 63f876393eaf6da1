#include "jinja/template.h"

#include "base/bytes.h"
#include "jinja/budget.h"
#include "jinja/interpreter.h"
#include "jinja/lexer.h"

namespace khipu::jinja {
namespace {

// The longest published chat templates have some tens of KiB.
constexpr size_t kMaxSourceBytes = kMiB;

}  // namespace

Template::Template(std::string_view source) {
  if (source.size() > kMaxSourceBytes) fail("the template is longer than {}", format_bytes(kMaxSourceBytes));
  program_ = std::make_shared<Program>(parse(source));
}

const std::vector<std::string>& Template::warnings() const { return program_->warnings; }

Text Template::render(const Dict& variables, uint64_t max_steps) const {
  Interpreter interpreter(variables);
  const Budget budget(max_steps);
  try {
    return interpreter.run(program_->root);
  } catch (const Refusal&) {
    throw;
  } catch (const Error& error) {
    fail_at(interpreter.line(), error.what());
  }
}

}  // namespace khipu::jinja
