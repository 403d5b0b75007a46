// What the two halves of the stand-in for a GPU know of each other.
#pragma once

#include <string>
#include <vector>

constexpr int DEVICES = 2;
constexpr int NOBODY = -2;

// The device that an address is on, -1 for pinned memory, or else NOBODY.
int owner_of(const void* data);
long current_stream(int device);

// What a real driver or compute-sanitizer would have objected to since the last call.
std::vector<std::string> take_faults();
// `name@architecture` for each kernel that has run.
std::vector<std::string> launched_kernels();
