cmake_minimum_required(VERSION 3.21)
project(longpole LANGUAGES CXX)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)

option(LONGPOLE_FEW_UNITS "Compile in less time, at the cost of rebuilds and of tuned inlining" OFF)

find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)

function(python_output variable)
  execute_process(COMMAND "${Python_EXECUTABLE}" ${ARGN} OUTPUT_VARIABLE output
                  OUTPUT_STRIP_TRAILING_WHITESPACE RESULT_VARIABLE status)
  if(NOT status EQUAL 0)
    message(FATAL_ERROR "python ${ARGN} failed")
  endif()
  set(${variable} "${output}" PARENT_SCOPE)
endfunction()

python_output(nanobind_ROOT -m nanobind --cmake_dir)
find_package(nanobind CONFIG REQUIRED)

python_output(simdjson_dir -c
  "print(__import__('importlib.metadata').metadata.distribution('pysimdjson').locate_file('simdjson'))")
add_library(simdjson STATIC "${simdjson_dir}/simdjson.cpp")
target_include_directories(simdjson SYSTEM PUBLIC "${simdjson_dir}")

set(kinds_header "${CMAKE_BINARY_DIR}/generated/model/kinds.hpp")
add_custom_command(
  OUTPUT "${kinds_header}"
  COMMAND "${Python_EXECUTABLE}" "${CMAKE_SOURCE_DIR}/native/generate_kinds.py"
          "${CMAKE_SOURCE_DIR}/src/longpole/model/kinds.py" "${kinds_header}"
  DEPENDS native/generate_kinds.py src/longpole/model/kinds.py)
add_custom_target(kinds DEPENDS "${kinds_header}")

add_subdirectory(native/recorder)
add_subdirectory(web)

file(GLOB_RECURSE core_sources CONFIGURE_DEPENDS native/core/*.cpp)
nanobind_add_module(_core NOMINSIZE NOSTRIP NB_SUPPRESS_WARNINGS ${core_sources})
add_dependencies(_core kinds)
target_include_directories(_core PRIVATE native/core "${CMAKE_BINARY_DIR}/generated")
target_compile_options(_core PRIVATE -Wall -Wextra -Wno-missing-field-initializers)
# Traces are untrusted, so a stray index must stop the process rather than corrupt it.
target_compile_definitions(_core PRIVATE _GLIBCXX_ASSERTIONS)
# Parsing these again for every file would be a third of the build.
target_precompile_headers(_core PRIVATE <algorithm> <array> <atomic> <charconv> <cmath> <deque>
                          <functional> <map> <memory> <mutex> <optional> <queue> <ranges> <set> <span>
                          <string> <unordered_map> <unordered_set> <vector>)

# Each folder compiles as one unit, so that its templates are instantiated once.
set_target_properties(_core PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
set(formats "chrome|chrome_out|ctf|ctf_out|otf2|otf2_out|perfetto|rocprof|xla")
set(storage "collect|drain|parquet|thrift|totals|util")
foreach(source IN LISTS core_sources)
  string(REGEX REPLACE ".*/([^/]+)/[^/]+$" "\\1" unit "${source}")
  if(source MATCHES "/ctf/job.cpp$")
    continue() # Its flattened loops would take in the whole folder.
  elseif(LONGPOLE_FEW_UNITS AND unit MATCHES "^(${formats}|${storage})$")
    set(unit import)
  elseif(unit STREQUAL "bindings" AND NOT source MATCHES "/(${formats}|${storage}).cpp$")
    continue()
  endif()
  set_source_files_properties("${source}" PROPERTIES UNITY_GROUP "${unit}")
endforeach()
set_target_properties(nanobind-static PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
target_link_libraries(_core PRIVATE simdjson)
install(TARGETS _core LIBRARY DESTINATION longpole)
