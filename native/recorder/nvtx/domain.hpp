#pragma once

#include <string>
#include <vector>

#include "nvtx/registry.hpp"
#include "nvtx/types.hpp"

namespace longpole::recorder::nvtx {

// The layout of a binary payload, or the names of an enumeration's values.
struct Schema {
  struct Field {
    std::string key;
    uint64_t flags, type, length, offset;
  };
  struct Label {
    std::string name;
    uint64_t value;
    bool is_flag;
  };

  bool is_enumeration = false;
  size_t size = 0;  // 0 if it is not stated, or varies
  size_t alignment = 1, most_alignment = SIZE_MAX;
  std::vector<Field> fields;
  std::vector<Label> labels;
};

// A library's own stack of ranges, categories and schemas. It lasts for ever.
struct Domain {
  std::string name;  // empty for the default domain
  bool is_nccl = false;
  bool is_recorded = false;
  mutable Registry<uint32_t, std::string> categories;
  mutable Registry<uint64_t, Schema> schemas;
};

// Every library that asks for one name gets one domain.
const Domain& domain_named(const std::string& name);
const Domain& domain_of(nvtxDomainHandle_t handle);

}  // namespace longpole::recorder::nvtx
