// Runs one thread of the shader before it, for launch.cpp.
extern "C" void run_thread(void** buffers, unsigned group, unsigned member) {
  const auto at = [buffers](int number) { return AnyBuffer{buffers[number]}; };
  run(at(0), at(1), at(2), at(3), at(4), *static_cast<const Numbers*>(buffers[5]), group, member);
}
