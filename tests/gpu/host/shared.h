// What the two halves of the stand-in for a GPU know of each other.
#pragma once

#include <string>
#include <vector>

constexpr int DEVICES = 2;
constexpr int NOBODY = -2;

// The device that an address is on, -1 for pinned memory, or else NOBODY.
int owner_of(const void* data);
// Pins host memory where it is, or with no bytes unpins it. Returns whether that could be done.
bool set_registered(const void* data, size_t bytes);
long current_stream(int device);
// A kernel was given pinned memory. On a GPU it could be reading until the host next waits.
void note_pinned_read();

// Records one, and returns a status that is not success.
int fault(const std::string& what);
// What a real driver or compute-sanitizer would have objected to since the last call.
std::vector<std::string> take_faults();
// `name@architecture` for each kernel that has run.
std::vector<std::string> launched_kernels();
long stream_of_last_launch();
