// The types that binary payloads are made of: NVTX's own, and those that a program registers.
#pragma once

#include "nvtx/domain.hpp"

namespace longpole::recorder::nvtx {

struct Type {
  enum Form { UNKNOWN, SIGNED, UNSIGNED, REAL, ADDRESS, STRING, HANDLE, REGISTERED, OPAQUE };

  Form form = UNKNOWN;
  size_t size = 0;  // of one code unit, for a string; 0 if it varies
  const Schema* schema = nullptr;
};

Type type_of(const Domain& domain, uint64_t id);

// Whether the payload holds only the address of the field's value.
bool is_pointer(const Schema::Field& field, const Type& type);
size_t alignment_of(const Schema::Field& field, const Type& type);

// These give the id by which payloads name it, or 0 if it cannot be used.
uint64_t register_schema(nvtxDomainHandle_t domain, const nvtxPayloadSchemaAttr_t* attributes);
uint64_t register_enumeration(nvtxDomainHandle_t domain, const nvtxPayloadEnumAttr_t* attributes);

}  // namespace longpole::recorder::nvtx
