#include "api/boundary.h"

const char* khipu_version() { return KHIPU_VERSION; }
