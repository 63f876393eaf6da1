khipu_floor(models LEVEL 3 ON base formats compute memory tokenizer)

# These run once for each layer, so optimising them would only cost compile time.
file(GLOB_RECURSE described_once CONFIGURE_DEPENDS blocks/*.cpp families/*.cpp conversion/*_mapping.cpp)
set_source_files_properties(${described_once} PROPERTIES COMPILE_OPTIONS -O0)
