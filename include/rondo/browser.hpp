#pragma once

// What a browser adds to the loop: animation frames and mutation observers. They work in every profile.

#include <rondo/browser/animation_frames.hpp>
#include <rondo/browser/mutation_observer.hpp>
#include <rondo/rondo.hpp>
