#include "base/log.h"
#include "cli/commands.h"
#include "memory/cache/disk_folder.h"

namespace khipu {

int cache_command(Flags& flags) {
  bool clearing = false;
  flags.add_setter({.names = "ACTION", .help = "show or clear", .shown_default = "show"},
                   [&](const std::string& action) {
                     clearing = parse_choice(action, {"show", "clear"}) == 1;
                   });
  flags.footer("A server that is running goes on with what it has in memory. `khipu models` manages the models.");
  flags.parse();

  const std::filesystem::path path = DiskFolder::default_path();
  DiskIndex::Totals totals;
  if (std::filesystem::exists(path)) totals = DiskFolder(path, {}).index().totals(DiskFolder::now());
  if (clearing) {
    DiskFolder::discard(path);
    log_info("removed {} from {}", format_bytes(totals.bytes), path.string());
  } else {
    fmt::print("folder: {}\nentries: {}\nsize: {}\nwritten today: {}\n", path.string(), totals.entries,
               format_bytes(totals.bytes), format_bytes(totals.written_today));
  }
  return 0;
}

}  // namespace khipu
