#include "nvtx/schema.hpp"

#include <algorithm>
#include <span>

#include "nvtx/nccl.hpp"
#include "nvtx/text.hpp"

namespace longpole::recorder::nvtx {
namespace {

constinit std::atomic<uint64_t> next_schema_id = NVTX_PAYLOAD_SCHEMA_ID_DYNAMIC_START;

uint64_t add_schema(const Domain& domain, uint64_t chosen_id, Schema schema) {
  const bool is_chosen = chosen_id >= NVTX_PAYLOAD_SCHEMA_ID_STATIC_START &&
                         chosen_id < NVTX_PAYLOAD_SCHEMA_ID_DYNAMIC_START;
  const uint64_t id = is_chosen ? chosen_id : next_schema_id++;
  domain.schemas.add(id, std::move(schema));
  return id;
}

}  // namespace

// The program shares our process, and so the sizes of our types.
Type type_of(const Domain& domain, uint64_t id) {
#define TYPE(name) case NVTX_PAYLOAD_ENTRY_TYPE_##name
  // clang-format off
  switch (id) {
    TYPE(CHAR): TYPE(INT8): return {Type::SIGNED, 1};
    TYPE(SHORT): TYPE(INT16): return {Type::SIGNED, 2};
    TYPE(INT): TYPE(INT32): TYPE(WCHAR): return {Type::SIGNED, 4};
    TYPE(LONG): TYPE(LONGLONG): TYPE(INT64): return {Type::SIGNED, 8};
    TYPE(UCHAR): TYPE(UINT8): TYPE(CHAR8): TYPE(BYTE): return {Type::UNSIGNED, 1};
    TYPE(USHORT): TYPE(UINT16): TYPE(CHAR16): return {Type::UNSIGNED, 2};
    TYPE(UINT): TYPE(UINT32): TYPE(CHAR32): TYPE(CATEGORY): TYPE(COLOR_ARGB):
    TYPE(PID_UINT32): TYPE(TID_UINT32): return {Type::UNSIGNED, 4};
    TYPE(ULONG): TYPE(ULONGLONG): TYPE(UINT64): TYPE(SIZE): TYPE(SCOPE_ID):
    TYPE(PID_UINT64): TYPE(TID_UINT64): return {Type::UNSIGNED, 8};
    TYPE(FLOAT): TYPE(FLOAT32): TYPE(TF32): return {Type::REAL, 4};
    TYPE(DOUBLE): TYPE(FLOAT64): return {Type::REAL, 8};
    TYPE(FLOAT16): TYPE(BF16): return {Type::OPAQUE, 2};
    TYPE(LONGDOUBLE): TYPE(FLOAT128): TYPE(INT128): TYPE(UINT128): return {Type::OPAQUE, 16};
    TYPE(ADDRESS): return {Type::ADDRESS, 8};
    TYPE(CSTRING): TYPE(CSTRING_UTF8): return {Type::STRING, 1};
    TYPE(CSTRING_UTF16): return {Type::STRING, 2};
    TYPE(CSTRING_UTF32): return {Type::STRING, 4};
    TYPE(NVTX_REGISTERED_STRING_HANDLE): return {Type::HANDLE, 8};
  }
  // clang-format on
#undef TYPE
  const Schema* schema = domain.schemas.find(id);
  return schema ? Type{Type::REGISTERED, schema->size, schema} : Type{};
}

bool is_pointer(const Schema::Field& field, const Type& type) {
  const bool is_array = field.length > 0 || NVTX_PAYLOAD_ENTRY_FLAG_ARRAY_TYPE(field.flags);
  return field.flags & NVTX_PAYLOAD_ENTRY_FLAG_POINTER || (type.form == Type::STRING && !is_array);
}

size_t alignment_of(const Schema::Field& field, const Type& type) {
  if (is_pointer(field, type)) return alignof(void*);
  return type.schema ? type.schema->alignment : std::max<size_t>(type.size, 1);
}

uint64_t register_schema(nvtxDomainHandle_t handle, const nvtxPayloadSchemaAttr_t* attributes) {
  if (!attributes || !attributes->entries) return 0;
  if (attributes->type != NVTX_PAYLOAD_SCHEMA_TYPE_STATIC &&
      attributes->type != NVTX_PAYLOAD_SCHEMA_TYPE_DYNAMIC) {
    return 0;
  }
  const Domain& domain = domain_of(handle);
  const auto has = [&](uint64_t field) { return (attributes->fieldMask & field) != 0; };
  Schema schema;
  if (attributes->type == NVTX_PAYLOAD_SCHEMA_TYPE_STATIC &&
      has(NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_STATIC_SIZE)) {
    schema.size = attributes->payloadStaticSize;
  }
  if (has(NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_ALIGNMENT) && attributes->packAlign > 0) {
    schema.most_alignment = attributes->packAlign;
  }
  for (const auto& entry : std::span(attributes->entries, attributes->numEntries)) {
    std::string key = entry.name ? entry.name : number(schema.fields.size());
    if (domain.is_nccl) key = std::string(nccl_key(key));
    schema.fields.push_back({key, entry.flags, entry.type, entry.arrayOrUnionDetail, entry.offset});
    const size_t alignment = alignment_of(schema.fields.back(), type_of(domain, entry.type));
    schema.alignment = std::clamp(alignment, schema.alignment, schema.most_alignment);
  }
  const uint64_t id = has(NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_SCHEMA_ID) ? attributes->schemaId : 0;
  return add_schema(domain, id, std::move(schema));
}

uint64_t register_enumeration(nvtxDomainHandle_t handle, const nvtxPayloadEnumAttr_t* attributes) {
  if (!attributes || !attributes->entries) return 0;
  const auto has = [&](uint64_t field) { return (attributes->fieldMask & field) != 0; };
  const size_t size = has(NVTX_PAYLOAD_ENUM_ATTR_FIELD_SIZE) ? attributes->sizeOfEnum : sizeof(int);
  if (size == 0 || size > sizeof(uint64_t)) return 0;
  Schema schema{.is_enumeration = true, .size = size, .alignment = size};
  for (const auto& entry : std::span(attributes->entries, attributes->numEntries)) {
    const uint64_t value = entry.value & UINT64_MAX >> (64 - 8 * size);
    schema.labels.push_back({utf8(entry.name), value, entry.isFlag != 0});
  }
  const uint64_t id = has(NVTX_PAYLOAD_ENUM_ATTR_FIELD_SCHEMA_ID) ? attributes->schemaId : 0;
  return add_schema(domain_of(handle), id, std::move(schema));
}

}  // namespace longpole::recorder::nvtx
