// The part of Walker that shares a long tape among cores.
//
// Where the path enters a part is known only once the later parts are walked. But paths from
// different points soon meet, as all lead through the same synchronisations. So a scout sets out
// from a guess, some blocks after its part. Its sums count if it enters the part just where the
// path then does. Otherwise the part is walked again.

#include <future>

#include "graph/walker.hpp"

namespace longpole {
namespace {

constexpr size_t kRunInBlocks = 2, kLeastBlocksInAPart = 4 * kRunInBlocks;

}  // namespace

// All that the rest of a walk depends on, between two blocks.
struct Walker::Position {
  size_t blocks_left;
  int32_t slot;
  Time now, inferred_from;

  bool operator==(const Position&) const = default;
};

struct Walker::Scouted {
  Position entry, exit;
  Walker walker;
};

Walker::Position Walker::position(const Blocks& blocks, int32_t slot) const {
  return {blocks.size(), slot, now_, std::min(inferred_from_, now_)};
}

// Stops where so many are left, or before one that meets another tape.
int32_t Walker::cross_blocks(TapeReader& reader, Blocks& blocks, size_t left, int32_t slot,
                             const std::atomic<bool>& is_over) {
  for (; slot != kNoSlot && blocks.size() > left && !is_over;
       blocks = blocks.first(blocks.size() - 1)) {
    const auto pages = reader.open(blocks.back());
    if (std::ranges::any_of(pages, &tape_format::PageHead::ports)) break;
    for (size_t page = pages.size(); slot != kNoSlot && page-- > 0;)
      slot = cross(reader, page, pages[page].points, slot);
  }
  return slot;
}

// The last of the blocks are its run-in.
Walker::Scouted Walker::scout(Blocks blocks, size_t left, const std::atomic<bool>& is_over) const {
  Walker own(graph_, window_, from_, 0);
  TapeReader reader = graph_.reader();
  own.now_ = blocks.back().last;
  int32_t slot =
      own.cross_blocks(reader, blocks, blocks.size() - kRunInBlocks, last_thread_, is_over);
  const Position entry = own.position(blocks, slot);
  own.charges_ = {}, own.walk_ = {};
  slot = own.cross_blocks(reader, blocks, left, slot, is_over);
  return {entry, own.position(blocks, slot), std::move(own)};
}

void Walker::absorb(const Walker& earlier) {
  earlier.charges_.for_each([&](uint64_t key, const Charge& more) {
    Charge& sum = charges_[key];
    if (sum.ns == 0) return void(sum = more);
    sum.ns += more.ns, sum.long_ns += more.long_ns;
    if (more.longest > sum.longest)
      sum.longest = more.longest, sum.longest_start = more.longest_start;
  });
  walk_.inferred_ns += earlier.walk_.inferred_ns;
  now_ = earlier.now_, inferred_from_ = earlier.inferred_from_;
  if (earlier.track_ >= 0) stand_on(earlier.track_);
}

int32_t Walker::cross_in_parts(TapeReader& reader, Blocks& blocks, int32_t slot) {
  const Blocks all = blocks;
  const size_t parts = std::min<size_t>(graph_.walkers, all.size() / kLeastBlocksInAPart);
  if (parts < 2 || last_thread_ == kNoSlot) return slot;
  const auto first_of = [&](size_t part) { return all.size() * part / parts; };

  std::atomic<bool> is_over = false;
  std::vector<std::future<Scouted>> scouts;
  // However this is left, the scouts are called back before their futures wait for them.
  const std::shared_ptr<void> call_back(nullptr, [&](void*) { is_over = true; });
  for (size_t part = 0; part < parts - 1; ++part) {
    scouts.push_back(std::async(std::launch::async, &Walker::scout, this,
                                all.first(first_of(part + 1) + kRunInBlocks), first_of(part),
                                std::cref(is_over)));
  }
  for (size_t part = parts; part-- > 0 && slot != kNoSlot && blocks.size() == first_of(part + 1);) {
    if (part < scouts.size()) {
      if (const Scouted found = scouts[part].get(); found.entry == position(blocks, slot)) {
        absorb(found.walker);
        slot = found.exit.slot, blocks = all.first(found.exit.blocks_left);
        continue;
      }
    }
    slot = cross_blocks(reader, blocks, first_of(part), slot, is_over);
  }
  return slot;
}

}  // namespace longpole
