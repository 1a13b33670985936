#pragma once

#include <string>

#include "core/clock.hpp"

namespace longpole::recorder {

// The types, environment and clock with which each trace of a recording starts.
inline std::string metadata_head(const std::string& environment, Time boot_at_epoch,
                                 Time keep_last) {
  std::string text = R"(/* CTF 1.8 */

typealias integer { size = 8; align = 8; signed = 0; } := u8;
typealias integer { size = 16; align = 8; signed = 0; } := u16;
typealias integer { size = 32; align = 8; signed = 0; } := u32;
typealias integer { size = 64; align = 8; signed = 0; } := u64;
typealias integer { size = 8; align = 8; signed = 1; } := i8;
typealias integer { size = 32; align = 8; signed = 1; } := i32;
typealias integer { size = 64; align = 8; signed = 1; } := i64;
typealias floating_point { exp_dig = 11; mant_dig = 53; align = 8; } := f64;

trace {
	major = 1;
	minor = 8;
	byte_order = le;
	packet.header := struct { u32 magic; u32 stream_id; };
};

)";
  text += "env {\n\ttracer_name = \"longpole\";\n" + environment;
  text += "\tboot_at_epoch_ns = " + std::to_string(boot_at_epoch) + ";\n";
  if (keep_last > 0) text += "\tkeep_last_ns = " + std::to_string(keep_last) + ";\n";
  text += "};\n\nclock {\n\tname = boot;\n\tfreq = 1000000000;\n\tabsolute = true;\n";
  text += "\toffset_s = " + std::to_string(boot_at_epoch / kSecond) + ";\n";
  return text + "\toffset = " + std::to_string(boot_at_epoch % kSecond) + ";\n};\n";
}

}  // namespace longpole::recorder
