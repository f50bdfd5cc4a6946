"""Every threshold of the segmentation, with its unit and its reason.

No length is in meters. The units are:

- resolution: `SceneSample.resolutions`, 4 mm at a range of 0.8 m.
- band: `PlanarPatch.band`, the measured noise of a plane.
- size: the longest side of the object, panel or container in question.
"""

from dataclasses import dataclass
from math import cos, radians, sin


@dataclass(frozen=True)
class SegmentationConfig:
    """The thresholds, in the order of the pipeline's steps."""

    # Limits and sample sizes.
    max_object_count: int = 100
    """Objects. Each costs one forward pass of the model."""
    max_label_count: int = 300
    """Labels in a frame, which leaves room for labeled walls. More are not instance labels."""
    min_scene_points: int = 200
    """Distinct points. Fewer cannot show a plane and an object."""
    sample_size: int = 70_000
    """Pixels of a depth image: about two per resolution at a usual field of view."""
    labeled_sample_size: int = 20_000
    """The same with labels, where the sample serves only to find planes."""
    registration_sample_size: int = 20_000
    """The same for pose refinement, which then has a few thousand points on the objects."""
    plane_points: int = 5000
    """Points in which planes are sought. A tote's side then has about 200."""
    labeled_plane_points: int = 3000
    """The same with labels. They are concentrated around the objects, so fewer suffice."""
    max_object_points: int = 40_000
    """Points above the floor. It bounds the time for a room."""
    mask_sample_size: int = 16_000
    """Pixels of one mask. A model reads about this many points."""

    # Resolution and neighborhoods.
    angular_resolution: float = 0.005
    """Radians. A depth camera blurs corners over a few times this."""
    near_range_quantile: float = 0.25
    """Points nearer than this quantile share its resolution, since noise has a minimum."""
    virtual_range: float = 1.4
    """The assumed range without a viewpoint, in distances from the scene's center."""
    max_object_resolution: float = 0.05
    """Sizes of a labeled object. Planes near it are resolved at least this finely."""
    normal_neighbor_count: int = 16
    """Points. Fewer follow a depth camera's noise, and more blur the creases."""
    graph_neighbor_count: int = 12
    """Points. Enough to connect the scan lines of a grazing surface."""
    range_image_spacing: float = 1.5
    """Resolutions that each sampled ray covers, so that the image has no holes."""

    # Sensor position.
    min_incidence_cosine: float = 0.15
    """Cosine. At more grazing angles the normals are too noisy to predict the density."""
    max_density_residual: float = 0.85
    """Of the density's variation. A single view explains far more than the rest."""
    max_viewpoint_error: float = 0.2
    """Of the range. An estimated viewpoint this near the origin is the origin."""
    max_origin_distance: float = 20.0
    """Scene diameters. A farther origin is that of a map, and no sensor."""
    visibility_baseline: float = 0.35
    """Of the range: the offset of the positions that the origin is compared with."""
    occlusion_margin: float = 0.03
    """Fraction of the points. Smaller differences in occlusion are noise."""
    border_slope_range: tuple[float, float] = (0.18, 2.0)
    """Slopes of the rays at an image's border: fields of view from 20 to 127 degrees."""

    # Pose refinement and association.
    max_pose_error: float = 0.06
    """Of the range: 5 cm at 0.8 m, two frames that are each 2 cm and a little rotation off."""
    min_entropy_gain: float = 0.05
    """Nats per point. ICP drifts where views barely overlap, so exact poses must be kept."""
    max_registration_range: float = 1.5
    """Median ranges. Farther points have too much noise to align the objects."""
    match_radius: float = 0.6
    """Of the sum of two sizes. Views whose centers are farther apart are not compared."""
    match_distance: float = 0.08
    """Sizes. The sampled points of one surface in two frames lie about this close."""
    match_depth: float = 1.5
    """Widths. An object's back lies about one width behind its front."""
    min_affinity: float = 0.35
    """Equal views give 1.5, opposite ones about 0.7, and touching neighbors about 0.2."""
    same_label_bonus: float = 0.12
    """Affinity. Labels need not agree between frames, but where they do, that breaks a tie."""
    min_fragment_overlap: float = 0.5
    """Fraction of an unmatched mask on a known object's surface that makes it a part of that."""

    # Planes.
    inlier_distance: float = 1.0
    """Resolutions: about three standard deviations of a depth camera's noise."""
    inlier_cosine: float = cos(radians(30))
    """Between a point's normal and its plane's. Noise tilts normals by up to this much."""
    band_deviations: float = 3.5
    """Standard deviations in a band, which then holds nearly all of a plane's points."""
    band_range: tuple[float, float] = (0.2, 1.6)
    """Resolutions. Even exact planes need a tolerance, and rough ones must not hide objects."""
    max_warp: float = 1.7
    """Bands. Real planes are warped, so parallel points this near still belong to them."""
    max_noise_spacing: float = 1.6
    """Median spacings. Sparser points just above the floor are the tail of its noise."""
    plane_seed_count: int = 250
    """Hypotheses. A plane with 1% of the points then has two or three."""
    min_patch_points: int = 40
    """Points of the coarse sample. Smaller patches also occur on curved objects."""
    max_plane_attempts: int = 40
    """Hypotheses that are refitted. Later ones are faces of objects."""
    max_fragment_error: float = 1.5
    """Of the largest fragment's residual. One that fits worse is another surface."""
    min_fragment_fraction: float = 0.1
    """Of a plane's largest fragment. Smaller ones are coplanar by coincidence."""
    parallel_cosine: float = cos(radians(12))
    """Between parallel planes. Small patches are fitted no better."""
    upright_sine: float = sin(radians(17))
    """Of an upright plane's tilt. Totes taper by up to about 15 degrees."""
    up_cosine: float = cos(radians(30))
    """Between the floor's normal and the user's `up`, as documented."""

    # Floor.
    min_support_width: float = 12.0
    """Resolutions. A narrower patch is an edge or a rim."""
    image_up_prior: float = 4.0
    """The odds of a floor whose normal is the image's up, against one at a right angle."""
    range_falloff: float = 2.0
    """Exponent of the range in a point's saliency. The subject is nearer than its background."""
    similar_plane_ratio: float = 0.5
    """Of a candidate's length or saliency. A plane this large is structure, and no load."""
    max_load_size: float = 0.67
    """Of a candidate's length. The weight of a larger cluster falls with its area."""
    max_load_count: int = 30
    """Clusters. Smaller ones add nothing to a candidate's score."""
    min_contact: float = 0.05
    """Weight of a cluster that does not touch. From above, only the objects' tops are seen."""
    min_load: float = 0.001
    """Saliency. Among bare planes, the most salient then wins."""
    max_object_to_floor: float = 0.6
    """Of the floor's length. With larger objects it is one object's widest face."""
    min_floor_coverage: float = 0.15
    """Of the area that a floor spans. A plane that only cuts through parts covers less."""
    min_bare_fraction: float = 0.8
    """Of the points. A plane with more is a bare floor, even without other evidence."""

    # Walls, containers and platforms.
    max_above_ceiling: float = 0.1
    """Of the points. Ducts and stairwells reach above a ceiling."""
    max_room_fraction: float = 0.75
    """Of the ceiling's height. Walls, pillars and lamps reach higher, and furniture does not."""
    min_wall_length: float = 0.4
    """Of the floor's extent or the ceiling's height. A shorter panel is a screen or a box."""
    max_behind_wall: float = 0.02
    """Of the floor's points. The floor ends at a wall."""
    min_panel_length: float = 30.0
    """Resolutions. Shorter patches are faces of hand-held objects."""
    max_panel_thickness: float = 0.04
    """Sizes: 2 cm for a board of 50 cm."""
    max_behind_panel: float = 0.08
    """Of a panel's points. A box shows more than this of its other faces."""
    panel_margin: float = 3.0
    """Point spacings beyond a panel's inliers, whose normals agree only away from its edges."""
    max_corner_gap: float = 0.2
    """Sizes. Corners are rounded or occluded, so their panels do not quite meet."""
    min_board_span: float = 0.7
    """Of a container's length. A shorter level patch is an object's top."""
    min_platform_length: float = 60.0
    """Resolutions: 24 cm at 0.8 m, more than a hand-held object's top."""
    min_platform_coverage: float = 0.5
    """Of the area that it spans. Several objects' tops at one height cover less."""
    max_mat_height: float = 0.06
    """Of its width. A lower platform is a tray or a board, and always environment."""
    max_content_size: float = 0.6
    """Of a container's size. With a smaller object inside, the container is environment."""
    min_fixture_ratio: float = 3.0
    """Typical object sizes. A larger fixture is environment; a desk among chairs is not."""
    shell_width: float = 6.0
    """Resolutions around a container's perimeter, where its rims and edges lie."""
    shell_fraction: float = 0.8
    """Of a part's points. Objects that lean on a wall have fewer in the shell."""
    min_edge_length: float = 0.3
    """Of a container's size. A shorter part at its open side is an object."""

    # Objects from geometry.
    crease_angle: float = 0.25
    """Radians between neighboring normals. It oversegments; the merge model joins the parts."""
    min_core_points: int = 25
    """Points. A smaller convex region is noise within a crease."""
    min_part_height: float = 2.0
    """Bands. Lower parts are the tail of the floor's noise."""
    min_part_points: int = 6
    """Points. Smaller components are flying pixels."""
    max_part_count: int = 400
    """Parts. The merge step's memory is quadratic in it."""
    max_merge_distance: float = 0.25
    """Sizes of the larger part. An occluder or a hidden leg leaves a smaller gap."""
    merge_logits: tuple[float, ...] = (4.5, 3.5, 2.5, 2.0, 1.5, 1.5, 1.5)
    """Log-odds per round, confident merges first. A wrong merge loses two objects, a split one."""
    fragment_ratio: float = 0.3
    """Of the larger part's points. A smaller part may be a handle, and needs lower log-odds."""
    min_object_points: int = 50
    """Downsampled points: about 7 resolutions square, the least that shows a shape."""
    max_overhang: float = 0.5
    """Of a support's length. This much of a table may be occluded or return no depth."""
    max_edge_distance: float = 0.3
    """Sizes. An object this near a support's outline may hide its edge, and stands on it."""
    max_rig_range: float = 0.3
    """Of the sensor's height. Nearer parts are the tripod or the robot that holds the sensor."""
    max_room_spacing: float = 0.025
    """Of the ceiling's height. A room's far end is too sparse to separate objects."""
    workspace_margin: float = 0.15
    """Of the workspace's size. It is also sampled, so objects on the boundary stay whole."""
    workspace_tolerance: float = 0.01
    """Of the workspace's size, so that a table at its bottom face is inside despite noise."""

    # Objects without a floor, and the scene classifier.
    min_scene_gap: float = 0.08
    """Sizes between two objects, in a scan that is known to be a scene."""
    min_single_object_gap: float = 0.4
    """The same in a scan that may be one object, whose parts occlusion also separates."""
    min_cluster_points: int = 20
    """Sampled points. A smaller cluster is a fragment of the nearest one."""
    min_cluster_fraction: float = 0.06
    """Of the largest cluster, for the same reason."""
    max_rod_width: float = 0.2
    """Of its length. A narrower cluster is a leg or a stem."""
    max_fragment_distance: float = 0.6
    """Sizes. Fragments this near an object belong to it."""
    classifier_margin: float = 3.0
    """Log-odds. A plane this near the threshold is a floor if the scan is also wide-angle."""
    max_wide_angle_cosine: float = cos(radians(11.5))
    """Mean cosine of the rays to their axis. A camera with a 33-degree view reaches it."""
    min_room_concentration: float = 0.28
    """Of the points. A scanner inside a room puts more on the densest 5% of the surface."""
    min_scene_asymmetry: float = 0.09
    """Plane widths. A more symmetric plane with its load is a table top with its pedestal."""

    # Masks and labels.
    mask_border: float = 0.04
    """Of a mask's width: the error of a segmenter's outline."""
    min_mask_border: int = 3
    """Pixels: the same for a small mask."""
    depth_step: float = 0.045
    """Of a mask's width: the largest depth difference between neighbors on one surface."""
    min_depth_step: float = 5.0
    """Pixel sizes: the same for a small mask."""
    max_depth_gap: float = 0.6
    """Of a mask's extent. Points after a wider gap in depth are background seen through it."""
    min_kept_fraction: float = 0.3
    """Of an object's points. A filter that keeps fewer has mistaken a flat object for its table."""
    max_rim_width: float = 0.12
    """Of a mask's width. Two masks with an IoU of 0.8 differ by about this much."""
    max_rim_area: float = 0.4
    """Of a mask's area. A larger neighbor is an object of its own."""
    min_rim_span: float = 0.6
    """Of a mask's extent on both axes. A rim follows its outline; a lid or a handle does not."""
    min_wide_ratio: float = 3.0
    """Lower-quartile sizes. A label this much wider may be the floor or a wall."""
    min_structure_fraction: float = 0.4
    """Of a wide label's points on floors and walls. A background label includes clutter too."""
    min_unmeasured_fraction: float = 0.8
    """Of a mask's points on the background. Loose masks of thin objects reach about 0.5."""
    min_surrounding_fraction: float = 0.1
    """Of the points around an object. A plane with fewer is not its background."""
    max_behind_background: float = 0.15
    """Of the points around an object. More are seen behind a row of aligned boxes."""

    # Supports.
    max_penetration: float = 0.15
    """Sizes below its support. Noise and leftover mask bleed reach that far."""
    contact_clearance: float = 0.1
    """Sizes. A lower object touches its support; a sensor rarely sees the contact itself."""
    max_hidden_height: float = 4.0
    """Sizes. From straight above, only the cap of a bottle is seen."""
    max_support_offset: float = 0.25
    """Sizes of its center outside a board's outline, part of which the object hides."""
    min_board_length: float = 2.0
    """Sizes. A longer patch is a board, and as much of it may be unmeasured at grazing angles."""
    local_radius: float = 1.0
    """Sizes around an object's center in which its support and background are measured."""
    max_local_offset: float = 3.0
    """Resolutions. A larger step separates two patches."""
    min_local_offset: float = 0.5
    """Resolutions. A smaller offset is noise, and the object shares the patch's plane."""
    min_step_deviations: float = 3.0
    """Standard deviations of the points around an object, for the same reason."""
    carrier_top_range: tuple[float, float] = (-0.08, 0.25)
    """Sizes of a load, from its bottom down to its carrier's top, which an overhang may hide."""
    min_stack_overlap: float = 0.7
    """Of one footprint inside the other. Objects behind one another overlap less."""
    outline_error: float = 0.03
    """Sizes: a depth camera's error at a silhouette."""
    min_suspended_fraction: float = 0.9
    """Of the space under an object that is seen to be free. A thin leg blocks the rest."""
    max_free_under_board: float = 0.3
    """Of the space just under an object. A board hides it, and nothing does under a lamp."""
    foot_height: float = 0.02
    """Sizes: the band in which a depth camera blurs an object into its support."""

    # The model's context.
    context_radius: float = 1.5
    """Sizes around an object's center: a little more than a model reads."""
    context_ray_spacing: float = 0.015
    """Sizes between the rays that are kept: finer than the model's grid."""


CONFIG = SegmentationConfig()
