// The brain map viewer. Where it cannot start, the page's fixed slices stay in its place.
"use strict";

(async () => {
  const element = (id) => document.getElementById(id);
  const [viewer, choice, threshold, slider, frame] = ["viewer", "map", "threshold", "slider", "frame"].map(element);
  const address = (name) => viewer.dataset.folder + name.split("/").map(encodeURIComponent).join("/");
  const isProbability = () => /_p(_\w+)?\.nii/.test(choice.value);
  const brain = new niivue.Niivue({
    isColorbar: true,
    isNearestInterpolation: true,
    dragAndDropEnabled: false,
    crosshairColor: [1, 1, 1, 0.4],
    crosshairWidth: 0.3,
    crosshairWidthUnit: "percent",
    multiplanarShowRender: niivue.SHOW_RENDER.NEVER,
    onLocationChange({ mm, values }) {
      const place = [...mm].slice(0, 3).map((value) => value.toFixed(0)).join(", ");
      element("position").textContent = `At ${place} mm the value is ${Number(values.at(-1).value.toPrecision(4))}.`;
    },
  });
  let largest = 1;

  function paint() {
    const map = brain.volumes.at(-1);
    const limit = Math.max(Number(threshold.value), 1e-30);
    slider.value = threshold.value;
    if (isProbability()) {
      Object.assign(map, { colormapType: 0, cal_min: 0, cal_max: limit });
    } else {
      const top = Math.max(largest, limit * 1.001);
      // Type 2 is the one that this NiiVue's shader draws with a hard threshold.
      Object.assign(map, { colormapType: 2, cal_min: limit, cal_max: top, cal_minNeg: -limit, cal_maxNeg: -top });
    }
    brain.updateGLVolume();
  }

  async function show() {
    const { background } = viewer.dataset;
    const colours = isProbability() ? { colormap: "significant" } : { colormap: "warm", colormapNegative: "winter" };
    await brain.loadVolumes([
      { url: address(background || choice.value), colormap: "gray", colorbarVisible: false, opacity: background ? 1 : 0 },
      { url: address(choice.value), ...colours },
    ]);
    const [under, map] = brain.volumes;
    Object.assign(under, { cal_min: 0, cal_max: under.global_max * 1.8 });
    largest = Math.max(Math.abs(map.global_min), Math.abs(map.global_max));
    const usual = /_t\.nii/.test(choice.value) && largest > 3 ? 3 : largest / 3;
    threshold.value = isProbability() ? 0.05 : Number(usual.toPrecision(2));
    slider.max = isProbability() ? 0.1 : largest;
    element("rule").textContent = isProbability() ? "Show p below" : "Show sizes above";
    element("download").href = address(choice.value);
    element("frames").hidden = !(map.nFrame4D > 1);
    Object.assign(frame, { max: map.nFrame4D, value: 1 });
    paint();
  }

  viewer.hidden = false;
  try {
    await brain.attachToCanvas(element("brain"));
    brain.addColormap("significant", { R: [255, 255, 255, 255], G: [255, 255, 80, 80], B: [80, 80, 0, 0], A: [255, 255, 255, 0], I: [0, 1, 254, 255] });
    await show();
    element("fallback").hidden = true;
  } catch (error) {
    viewer.hidden = true;
    console.warn("The viewer could not start:", error);
    return;
  }
  choice.onchange = show;
  threshold.oninput = paint;
  slider.oninput = () => {
    threshold.value = Number(Number(slider.value).toPrecision(3));
    paint();
  };
  frame.oninput = () => brain.setFrame4D(brain.volumes.at(-1).id, frame.value - 1);
})();
