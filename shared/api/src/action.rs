//! Names each kind of change. The audit log, receipts and notices all identify a change by its
//! action.

use fusebox_shared::string_enum;

string_enum! {
    /// The kind of change that was made. Later releases may add more kinds.
    pub enum Action {
        Engage = "override.engage",
        Change = "override.change",
        Release = "override.release",
        /// An override was released because its time was up.
        Expire = "override.expire",
        /// An override was held past its time.
        Overdue = "override.overdue",
        /// An override expired while the server was down, so it will be released after a notice.
        Notice = "override.notice",
        /// Someone became the owner of an override at a handoff.
        TakeOver = "override.take_over",
        EngageBulk = "bulk.engage",
        ReleaseBulk = "bulk.release",
        /// A stepped release took its first step.
        StartSteps = "steps.start",
        Step = "steps.advance",
        StepBack = "steps.back",
        FinishSteps = "steps.complete",
        StopSteps = "steps.stop",
        /// A version went to every instance at once.
        ApplyPolicy = "policy.apply",
        /// A version was stored, to wait for approval.
        ProposePolicy = "policy.propose",
        ApprovePolicy = "policy.approve",
        WithdrawPolicy = "policy.withdraw",
        RollBack = "policy.rollback",
        StartRollout = "rollout.start",
        /// A stage began, or its canaries changed.
        AdvanceRollout = "rollout.advance",
        PauseRollout = "rollout.pause",
        ResumeRollout = "rollout.resume",
        CompleteRollout = "rollout.complete",
        /// An agent connected, or a target was added, for a service that had no policy.
        RegisterService = "service.register",
        RetireInstance = "instance.retire",
        /// An agent reported a revision that the store does not have.
        FindConflict = "conflict.find",
        AdoptConflict = "conflict.adopt",
        DiscardConflict = "conflict.discard",
        CreateEnvironment = "environment.create",
        ChangeEnvironment = "environment.change",
        DeleteEnvironment = "environment.delete",
        CreateUser = "user.create",
        ChangeUser = "user.change",
        CreateToken = "token.create",
        RevokeToken = "token.revoke",
        /// An admin reviewed the users and tokens that an earlier copy of the store brought back.
        ReviewAccess = "token.review",
        AddTarget = "target.add",
        RemoveTarget = "target.remove",
        AddRule = "rule.add",
        RemoveRule = "rule.remove",
        AddDestination = "destination.add",
        RemoveDestination = "destination.remove",
        AddNote = "note.add",
        RemoveNote = "note.remove",
        AcceptHandoff = "handoff.accept",
        SetFault = "demo.fault",
        /// Stands for any action that a newer release has stored and this one does not know.
        Unknown = "unknown",
    }
}
