#pragma once

#include "cli/serve_flags.h"

namespace khipu {

// Loads the options' model, with all that serves it. The result owns all that.
std::shared_ptr<server::Service> open_service(ServeOptions options);

}  // namespace khipu
