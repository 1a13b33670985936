#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include "bindings/columns.hpp"
#include "parquet/column_decoder.hpp"
#include "parquet/column_memory.hpp"

namespace longpole {
namespace {

using PageBytes = InArray<uint8_t>;
using Pages = std::vector<std::tuple<int, size_t, PageBytes>>;
using Chunks = std::vector<std::tuple<size_t, PageBytes, Pages>>;

// Guarded by the interpreter's lock, and never destroyed, as arrays may outlive the module.
ColumnMemory& column_memory = *new ColumnMemory;

nb::ndarray<nb::numpy, uint8_t> new_column(size_t bytes) {
  auto* piece = new ColumnMemory::Piece(column_memory.take(bytes));
  const nb::capsule owner(piece, [](void* given) noexcept {
    const std::unique_ptr<ColumnMemory::Piece> own(static_cast<ColumnMemory::Piece*>(given));
    column_memory.give_back(std::move(*own));
  });
  return {piece->data.get(), {bytes}, owner};
}

class GroupDecoder {
 public:
  explicit GroupDecoder(Chunks chunks) : chunks_(std::move(chunks)) {
    for (const auto& [width, dictionary, pages] : chunks_) {
      std::vector<StoredPage> own;
      for (const auto& [encoding, values, bytes] : pages)
        own.push_back({encoding, values, {bytes.data(), bytes.size()}});
      columns_.emplace_back(width, std::span(dictionary.data(), dictionary.size()), std::move(own));
    }
  }

  auto read(size_t rows, const std::vector<size_t>& sizes) {
    std::vector<nb::ndarray<nb::numpy, uint8_t>> into;
    for (const size_t size : sizes) into.push_back(new_column(rows * size));
    unlocked([&] {
      for (size_t index = 0; index < into.size(); ++index)
        columns_.at(index).read(into[index].data(), sizes[index], rows);
    });
    return into;
  }

 private:
  Chunks chunks_;  // keeps the bytes
  std::vector<ColumnDecoder> columns_;
};

}  // namespace

[[gnu::cold]] void bind_decoding(nb::module_& module) {
  nb::class_<GroupDecoder>(module, "GroupDecoder")
      .def(nb::init<Chunks>())
      .def("read", &GroupDecoder::read);
}

}  // namespace longpole
