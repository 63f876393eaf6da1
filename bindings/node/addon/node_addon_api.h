// node-addon-api 5 uses -1 as a typed array's type, which is outside that enum, and so an error to recent Clangs. This
// puts it inside, and changes no other value.
#pragma once

#define napi_int8_array napi_unknown_array = -1, napi_int8_array
#include <node_api.h>
#undef napi_int8_array

#include <napi.h>
