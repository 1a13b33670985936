#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>

#include <stdexcept>
#include <tuple>
#include <type_traits>
#include <vector>

namespace longpole {

namespace nb = nanobind;

template <class Type>
using InArray = nb::ndarray<const Type, nb::ndim<1>, nb::c_contig, nb::device::cpu>;
using Unlocked = nb::call_guard<nb::gil_scoped_release>;

// Enumerations and flags cross as bytes.
template <class Type>
using Stored =
    std::conditional_t<std::is_enum_v<Type> || std::is_same_v<Type, bool>, uint8_t, Type>;

// Hands a vector's memory to NumPy.
template <class Type>
nb::object to_array(std::vector<Type> values) {
  auto* owned = new std::vector<Type>(std::move(values));
  nb::capsule owner(owned, [](void* p) noexcept { delete static_cast<std::vector<Type>*>(p); });
  return nb::ndarray<nb::numpy, Type, nb::ndim<1>>(owned->data(), {owned->size()}, owner).cast();
}

template <class Type>
std::vector<Type> to_vector(nb::handle array) {
  const auto view = nb::cast<InArray<Stored<Type>>>(array);
  std::vector<Type> values(view.size());
  for (size_t i = 0; i < values.size(); ++i) values[i] = static_cast<Type>(view.data()[i]);
  return values;
}

template <class Row>
nb::dict to_columns(const std::vector<Row>& rows) {
  nb::dict columns;
  const auto gather = [&]<class Type>(const char* name, Type Row::* member) {
    std::vector<Stored<Type>> column(rows.size());
    for (size_t i = 0; i < rows.size(); ++i) column[i] = static_cast<Stored<Type>>(rows[i].*member);
    columns[name] = to_array(std::move(column));
  };
  std::apply([&](auto... field) { (gather(field.name, field.member), ...); }, Row::fields());
  return columns;
}

// Fields with no column keep their defaults.
template <class Row>
std::vector<Row> to_rows(const nb::dict& columns) {
  std::vector<Row> rows(columns.size() ? nb::len(nb::object(columns.values()[0])) : 0);
  const auto scatter = [&]<class Type>(const char* name, Type Row::* member) {
    if (!columns.contains(name)) return;
    const auto column = nb::cast<InArray<Stored<Type>>>(columns[name]);
    if (column.size() != rows.size()) throw std::invalid_argument("columns differ in length");
    for (size_t i = 0; i < rows.size(); ++i) rows[i].*member = static_cast<Type>(column.data()[i]);
  };
  std::apply([&](auto... field) { (scatter(field.name, field.member), ...); }, Row::fields());
  return rows;
}

// Runs `work` while other Python threads go on.
template <class Work>
auto unlocked(Work work) {
  nb::gil_scoped_release release;
  return work();
}

}  // namespace longpole
